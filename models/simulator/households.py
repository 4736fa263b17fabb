"""The household simulator: American and European homes whose appliances are known exactly."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.random import Generator

from wattshed.models.energy import mean_power_w
from wattshed.models.simulator import kitchen, large_loads, small_loads, washing
from wattshed.models.simulator.chance import drift, stretches
from wattshed.models.simulator.spells import Household, Load, Spell
from wattshed.models.simulator.weather import simulate_weather, sunshine
from wattshed.protocol.tensors import Array

AMERICAN_SHARE = 0.5
SOLAR_SHARE = 0.15
# Each load, and the shares of American and of European homes that have it.
_LOADS: dict[str, tuple[Load, float, float]] = {
    "fridge": (kitchen.fridge, 0.98, 0.98),
    "dishwasher": (washing.dishwasher, 0.8, 0.7),
    "washer": (washing.washer, 0.85, 0.95),
    "microwave": (kitchen.microwave, 0.92, 0.75),
    "lights": (small_loads.lights, 1, 1),
    "kettle": (kitchen.kettle, 0.15, 0.85),
    "oven": (kitchen.oven, 0.65, 0.85),
    "water_heater": (large_loads.water_heater, 0.3, 0.3),
    "shower": (large_loads.shower, 0, 0.3),
    "heating": (large_loads.heating, 0.5, 0.3),
    "car": (large_loads.car, 0.2, 0.2),
    "sockets": (small_loads.sockets, 1, 1),
}


def _plain_load(home: Household) -> Iterator[Spell]:
    return home.switched(home.pick((100, 2000)), (5, 60), home.pick((1, 3)))


def simulate_home(
    rng: Generator,
    *,
    steps: int,
    interval_s: float,
    start_s: float = 0,
    first_day_of_year: float | None = None,
    owning: Collection[str] = (),
) -> dict[str, Array]:
    """Watts from `start_s` past midnight: each load, their sum as `load`, and `solar` apart.

    The home surely has what `owning` names. A name that the simulator lacks gets a plain load.
    """
    edges_s = start_s + np.arange(steps + 1) * float(interval_s)
    days = int(np.ceil(edges_s[-1] / 86_400))
    season = rng.uniform(0, 365) if first_day_of_year is None else first_day_of_year
    home = Household(
        rng,
        american=rng.random() < AMERICAN_SHARE,
        at_home=~stretches(rng, days, 8, 14),
        outdoor_c=simulate_weather(rng, days, season),
        busy_hours=rng.normal([7.5, 13, 18.5, 21.3], 0.8),
    )
    (meter,) = rng.spawn(1)  # drawn apart, so that a seed gives the same home at any interval
    voltage = 1 + home.pick((0.002, 0.015)) * drift(meter, steps, 1200 / interval_s)
    power_w = {}
    extras = {name: (_plain_load, 1.0, 1.0) for name in owning if name not in (*_LOADS, "solar")}
    for name, (load, *shares) in (_LOADS | extras).items():
        spells = list(load(home)) if name in owning or home.chance(*shares) else []
        start, length, watts = np.array(spells).reshape(-1, 3).T
        steady_w = mean_power_w(start * 60, (start + length) * 60, watts, edges_s)
        power_w[name] = np.maximum(steady_w * voltage * meter.normal(1, 0.004, steps), 0)
    noise_w = home.pick((0.5, 12)) * drift(meter, steps, home.pick((10, 600)) / interval_s)
    load_w = np.sum(list(power_w.values()), axis=0) + np.abs(noise_w)
    solar_w = np.zeros(steps)
    if "solar" in owning or home.chance(SOLAR_SHARE):
        minute_s = np.arange(home.minutes) * 60.0
        by_minute_w = sunshine(rng, days, season) * home.pick((1500, 9000))
        solar_w = np.maximum(mean_power_w(minute_s, minute_s + 60, by_minute_w, edges_s), 0)
    return {"load": load_w, "solar": solar_w, **power_w}
