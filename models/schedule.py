"""Which of a site's days train, and at what learning rates in each round."""

import math
from dataclasses import dataclass

import numpy as np

from wattshed.protocol.plan import Plan
from wattshed.protocol.tensors import Array

FINAL_RATE_SHARE = 0.05


def split_by_time(dates: Array, plan: Plan) -> tuple[slice, slice, slice]:
    """The steps for training, for validation and for the test, from each step's date."""
    data = plan.data
    steps, test_day = len(dates), data.first_test_day
    if plan.dp_sgd:
        starts = np.searchsorted(dates, np.array(data.public_split[1:3], "M8[D]"))
        validation, test = starts.tolist()
    else:
        known = int(np.searchsorted(dates, np.datetime64(test_day))) if test_day else None
        validation, test = data.split(steps, known)
    return slice(0, validation), slice(validation, test), slice(test, steps)


def decayed(rate: float, progress: float) -> float:
    """Cosine decay, as `progress` goes from 0 to 1."""
    remaining = (1 + math.cos(math.pi * progress)) / 2
    return rate * (FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * remaining)


def falling_rates(rate: float, steps: int) -> list[float]:
    return [decayed(rate, step / steps) for step in range(steps)]


@dataclass(frozen=True)
class Lesson:
    """What one site trains on in one round."""

    examples: Array  # positions among its training examples
    rates: list[float]


class Schedule:
    """Adaptive rounds share out the steps that fixed rounds would take, so methods cost alike."""

    def __init__(self, plan: Plan, example_dates: Array, has_curve: Array) -> None:
        self.plan = plan
        self._periods = np.zeros(len(example_dates), int)
        if plan.is_adaptive:
            edges = np.array(plan.period_edges, "M8[D]")
            self._periods = np.searchsorted(edges, example_dates, "right") - 1
        self.trains_in = np.isin(np.arange(len(has_curve)), self._periods) & has_curve

    def lesson(self, round_number: int) -> Lesson | None:
        """None if the site has nothing to train on in this round."""
        training = self.plan.training
        visit, visits, period = round_number - 1, training.rounds, 0
        if self.plan.is_adaptive:
            passed, period = divmod(round_number - 1, len(self.trains_in))
            own = int(self.trains_in.sum())
            visit = passed * own + int(self.trains_in[:period].sum())
            visits = self.plan.clustering.passes * own
        examples = np.flatnonzero(self._periods == period)
        if not len(examples) or (self.plan.is_adaptive and not self.trains_in[period]):
            return None
        total = training.rounds * training.local_steps
        steps = max((visit + 1) * total // visits - visit * total // visits, 1)
        return Lesson(examples, [decayed(training.learning_rate, visit / visits)] * steps)
