"""The starting model, trained on simulated buildings alone so that every real one is a fair test.

`python -m wattshed.models.forecasting.pretraining` rebuilds it.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import Generator

from wattshed.models.forecasting.forecaster import Description, Forecaster
from wattshed.models.forecasting.history import DAY, HOLIDAY, History, weekdays
from wattshed.models.forecasting.networks import STARTING_MODEL, build_network
from wattshed.models.forecasting.views import Views, joined, views_at
from wattshed.models.model_file import ModelFile
from wattshed.models.schedule import falling_rates
from wattshed.models.simulator.buildings import BUILDINGS
from wattshed.models.simulator.weather import simulate_weather
from wattshed.models.training import train
from wattshed.models.weights import weights_of
from wattshed.protocol.sections import ForecastModel
from wattshed.protocol.tensors import Array

STEPS = 24_000
LEARNING_RATE = 0.005
DAYS = 150
KIND_SHARES = {"home": 0.4, "flats": 0.25, "business": 0.35}
BUILDINGS_A_BATCH = 8
VIEWS_A_BUILDING = 6
POOL = 400


def _as_metered(rng: Generator, demand_w: Array) -> Array:
    """What happens to real series: a clock that stays, a change of use, gaps, a late start."""
    hours = len(demand_w)
    if rng.random() < 0.35:
        change = rng.integers(hours)
        demand_w[change:] = np.roll(demand_w, rng.choice([-1, 1]))[change:]
    if rng.random() < 0.15:
        demand_w[rng.integers(hours) :] *= rng.lognormal(0, 0.3)
    if rng.random() < 0.25:
        for start in rng.integers(hours, size=rng.integers(1, 20)):
            demand_w[start : start + int(400 ** rng.random())] = np.nan
    if rng.random() < 0.3:
        demand_w[: hours - int(4 * DAY * 15 ** rng.random())] = np.nan
    return demand_w.astype(np.float32)


def _history(rng: Generator) -> History:
    days = rng.integers(20_000) + np.arange(DAYS)
    holidays = days[rng.random(DAYS) < 10 / 365]
    types = np.where(np.isin(days, holidays), HOLIDAY, weekdays(days))
    building = BUILDINGS[str(rng.choice(list(KIND_SHARES), p=list(KIND_SHARES.values())))]
    demand_w = building(rng, types, simulate_weather(rng, DAYS, rng.uniform(0, 365)))
    # Indoor conditions are noise here, so that they count only once a study has shown their use.
    indoors = rng.normal(20, 2, (2, len(demand_w) * (rng.random() < 0.3)))
    told = holidays if rng.random() < 0.7 else holidays[:0]
    return History(int(days[0]) * DAY, _as_metered(rng, demand_w), indoors, told)


def simulated_views(rng: Generator, view_hours: int) -> Iterator[Views]:
    pool = [_history(rng) for _ in range(POOL)]
    later = np.arange(DAYS * DAY // 4, DAYS * DAY)
    while True:
        pool[rng.integers(POOL)] = _history(rng)
        parts: list[Views] = []
        while len(parts) < BUILDINGS_A_BATCH:
            history = pool[rng.integers(POOL)]
            origins = later[history.has_enough_before(later, view_hours)]
            if len(origins):
                parts.append(
                    views_at(history, rng.choice(origins, VIEWS_A_BUILDING), view_hours)[0]
                )
        yield joined(parts)


def pretrained(steps: int) -> Forecaster:
    model, rng = ForecastModel(), np.random.default_rng(0)
    network = build_network(model)
    train(
        network,
        lambda twin, *views: twin.losses(Views(*views), rng),
        simulated_views(rng, network.view_hours),
        falling_rates(LEARNING_RATE, steps),
    )
    return Forecaster(Description(model=model), weights_of(network))


if __name__ == "__main__":
    torch.set_num_threads(1)
    ModelFile("forecast", [pretrained(STEPS).stored()]).save(STARTING_MODEL)
    STARTING_MODEL.chmod(0o644)
