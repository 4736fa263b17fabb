"""A private step, with clipping and noise, against a plain one on the very same examples."""

import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import torch

from parts.plans import ABOUT
from parts.running import Target
from wattshed.datasites.days import by_day_of
from wattshed.lab.homes import homes_in
from wattshed.lab.mock import mock_dates, write_homes_for
from wattshed.lab.plans import changed
from wattshed.models.private.dp_sgd import ByDay
from wattshed.models.tasks import starting_weights
from wattshed.models.training import Gradients, descend
from wattshed.models.weights import as_one_vector
from wattshed.protocol.guarantee import training_days
from wattshed.protocol.plan import plan_from

UTC = ZoneInfo("UTC")
# Each network's settings, and the days of readings.
NETWORKS: dict[str, tuple[dict[str, Any], int]] = {
    "STL-LSTM": (
        {"task": "forecast", "model": {"network": "stl-lstm"}, "dp_sgd": {"examples_a_day": 24}},
        365,
    ),
    "default forecaster": ({"task": "forecast"}, 180),
    "DeepAR": ({"task": "disaggregate"}, 18),
}


def _ms(step: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(step, number=1, repeat=10))


def _plain_step(by_day: ByDay[Any]) -> Callable[[], object]:
    days, network = range(by_day.days), by_day.network
    if stl := getattr(by_day, "_stl_examples", None):
        batches = np.arange(len(days) * 24 // 70 * 70).reshape(-1, 1, 70)
        stl.prepare(batches.ravel())
        return lambda: [stl.gradients(by_day.vector, one) for one in batches]
    weights = as_one_vector(list(network.requires_grad_().parameters()))
    gradients = Gradients(network)

    def of_all_days(batch: list[torch.Tensor]) -> Any:
        return gradients.of(lambda twin, _: by_day.losses(twin, days, 0), batch)

    return lambda: descend(weights, of_all_days, [[torch.zeros(1)]], [1e-3])


def _timed(name: str) -> Target:
    settings, days = NETWORKS[name]
    usual = {"privacy": {"epsilon": 3}, "about": ABOUT, "dp_sgd": {"layers": "all"}}
    plan = plan_from(changed(usual, **settings, data=mock_dates(days)))
    with tempfile.TemporaryDirectory() as folder:
        write_homes_for(plan, Path(folder), homes=1, days=days)
        (imports,) = homes_in(Path(folder), UTC)
    private, plain = (by_day_of(plan, imports, training_days(plan), UTC) for _ in range(2))
    weights = starting_weights(plan)
    private_ms, plain_ms = _ms(lambda: private.update(weights, 1)), _ms(_plain_step(plain))
    print(f"{name}, {private.days} days: private {private_ms:.1f} ms, plain {plain_ms:.1f} ms")
    return Target(f"{name}: a private step / a plain one", private_ms / plain_ms, 2)


def private_steps() -> list[Target]:
    """It also leaves every kernel compiled."""
    torch.set_num_threads(1)
    return list(map(_timed, NETWORKS))
