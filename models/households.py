"""The household simulator: mock homes whose appliances are known exactly.

Each appliance draws its own ratings once, then yields spells of steady power.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.random import Generator

from wattshed.models.energy import mean_power_w
from wattshed.protocol.tensors import Array

MINUTES_A_DAY = 1440
Spell = tuple[float, float, float]  # start in minutes, length in minutes, watts
Load = Callable[[Generator, int], Iterator[Spell]]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _uses(rng: Generator, days: int, per_day: float) -> list[float]:
    """Minutes at which someone switches a thing on: mostly at breakfast and in the evening."""
    count = rng.poisson(per_day * days)
    hour = rng.normal(rng.choice([7.5, 13.0, 19.0], count, p=[0.25, 0.25, 0.5]), 1.8) % 24
    return sorted((rng.integers(days, size=count) * MINUTES_A_DAY + hour * 60).tolist())


def _runs(
    rng: Generator, days: int, per_day: float, stages: Sequence[tuple[float, float]]
) -> Iterator[Spell]:
    """Runs of a machine that steps through stages of (minutes, watts), one run at a time."""
    minute = 0.0
    for start in _uses(rng, days, per_day):
        minute = max(minute, start)
        for usual_length, watts in stages:
            length = usual_length * rng.uniform(0.8, 1.2)
            yield minute, length, watts * rng.uniform(0.96, 1.04)
            minute += length


def _fridge(rng: Generator, days: int) -> Iterator[Spell]:
    watts, on, off = rng.uniform(70, 220), rng.uniform(10, 35), rng.uniform(15, 55)
    defrost_w, surge = rng.uniform(300, 550) * (rng.random() < 0.6), rng.uniform(0, 4)
    minute = -rng.uniform(0, on + off)
    while minute < days * MINUTES_A_DAY:
        length = on * rng.lognormal(0, 0.2)
        if defrost_w and rng.random() < 0.04:
            yield minute, length * 0.7, defrost_w
            minute, length = minute + length * 0.7 + 4, length * 2
        yield minute, length, watts * rng.uniform(0.97, 1.03)
        yield minute, 0.05, watts * surge
        yield minute, length / 4, watts * 0.07
        minute += length + off * rng.lognormal(0, 0.2)


def _dishwasher(rng: Generator, days: int) -> Iterator[Spell]:
    pump_w, heater_w = rng.uniform(60, 280), log_uniform(rng, 600, 2100)
    stages = [(rng.uniform(3, 15), pump_w)]
    for _ in range(rng.integers(2, 4)):
        stages += [(rng.uniform(6, 18), pump_w + heater_w), (rng.uniform(3, 20), pump_w)]
        stages += [(rng.uniform(1, 3), pump_w * 0.2)]
    stages += [(rng.uniform(3, 20), heater_w * rng.choice([0.02, 1.0]))]
    return _runs(rng, days, rng.uniform(0.3, 0.9), stages)


def _washer(rng: Generator, days: int) -> Iterator[Spell]:
    drum_w = rng.uniform(150, 600)
    stages = [(rng.uniform(2, 6), drum_w * rng.uniform(0.3, 1.2)) for _ in range(8)]
    if rng.random() < 0.7:  # a dryer on the same circuit, cycling on its thermostat
        heater_w, motor_w = rng.uniform(2200, 5200), rng.uniform(150, 350)
        stages += [(rng.uniform(2, 20), 0), (rng.uniform(6, 20), heater_w + motor_w)]
        stages += [(rng.uniform(1, 3), motor_w), (rng.uniform(1, 4), heater_w + motor_w)] * 5
        stages += [(4, motor_w)]
    else:  # a machine that heats its own water
        stages.insert(1, (rng.uniform(8, 20), rng.uniform(1800, 2300)))
    return _runs(rng, days, rng.uniform(0.2, 0.8), stages)


def _switched(
    watts: tuple[float, float], minutes: tuple[float, float], per_day: tuple[float, float]
) -> Load:
    """A load that is simply on or off, given the ranges of its rating, its use and its habit."""

    def load(rng: Generator, days: int) -> Iterator[Spell]:
        rating_w, free_at = log_uniform(rng, *watts), 0.0
        for start in _uses(rng, days, rng.uniform(*per_day)):
            start, length = max(start, free_at), log_uniform(rng, *minutes)
            yield start, length, rating_w * rng.uniform(0.97, 1.03)
            free_at = start + length

    return load


def _lights(rng: Generator, days: int) -> Iterator[Spell]:
    for _ in range(rng.integers(3, 8)):
        yield from _switched((12, 200), (3, 400), (0.5, 3))(rng, days)


def _oven(rng: Generator, days: int) -> Iterator[Spell]:
    watts = rng.uniform(1000, 4200)
    stages = [(rng.uniform(4, 12), watts), *[(rng.uniform(2, 5), 0), (1.2, watts)] * 5]
    return _runs(rng, days, rng.uniform(0, 1), stages)


def _heating(rng: Generator, days: int) -> Iterator[Spell]:
    cycle = [(rng.uniform(4, 20), log_uniform(rng, 300, 3000)), (rng.uniform(10, 40), 0)]
    return _runs(rng, days, rng.uniform(0.3, 2) * (rng.random() < 0.5), cycle * 4)


def _sockets(rng: Generator, days: int) -> Iterator[Spell]:
    yield 0, days * MINUTES_A_DAY, log_uniform(rng, 30, 250)
    for _ in range(rng.integers(1, 4)):
        yield from _switched((20, 200), (10, 240), (0.3, 2))(rng, days)
        yield from _switched((400, 1800), (0.5, 12), (0.2, 1.5))(rng, days)


_LOADS: dict[str, Load] = {
    "fridge": _fridge,
    "dishwasher": _dishwasher,
    "washer": _washer,
    "microwave": _switched((1000, 1900), (0.4, 6), (1, 5)),
    "lights": _lights,
    "kettle": _switched((1800, 3000), (1.5, 4), (0, 2)),
    "oven": _oven,
    "heating": _heating,
    "sockets": _sockets,
    "water_heater": _switched((1500, 6000), (2, 60), (0, 2.5)),
}
SIMULATED_APPLIANCES = frozenset(_LOADS)


def simulate_home(
    rng: Generator, *, steps: int, interval_s: float, also: Sequence[str] = ()
) -> dict[str, Array]:
    """Watts for `mains` and each load, from midnight. New names in `also` get a plain load."""
    edges_s = np.arange(steps + 1) * float(interval_s)
    days = int(np.ceil(edges_s[-1] / 86_400))
    loads = _LOADS | {
        name: _switched((100, 2000), (5, 60), (1, 3)) for name in also if name not in _LOADS
    }
    home = {}
    for name, load in loads.items():
        start, length, watts = np.array(list(load(rng, days))).reshape(-1, 3).T
        steady_w = mean_power_w(start * 60, (start + length) * 60, watts, edges_s)
        home[name] = np.maximum(steady_w * rng.normal(1, 0.008, steps), 0)
    meter_noise_w = np.abs(rng.normal(0, rng.uniform(1, 8), steps))
    return {"mains": np.sum(list(home.values()), axis=0) + meter_noise_w, **home}
