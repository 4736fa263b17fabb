"""How much one site's update may count, and how far it may move a model."""

import math

import numpy as np

from wattshed.protocol.guarantee import sigma_of, training_days
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.sections import DAY_S
from wattshed.protocol.tensors import Tensors, under

ROUNDING = 1.001
ONE_WEIGHT_TIMES = 20  # a single weight may move this many times further
NOISE_ROOM = 6  # standard deviations


def most_size(plan: AnyPlan) -> int:
    """A private site counts as one, and any other by its examples, of which a step starts one."""
    return 1 if plan.is_private else plan.federation.max_days * DAY_S // plan.data.interval_s


def most_change(plan: AnyPlan) -> float:
    """The root mean square, over the weights."""
    if not plan.dp_sgd:
        return plan.federation.max_change
    noise = NOISE_ROOM * sigma_of(plan, "train") / (plan.dp_sgd.clip * training_days(plan).length)
    return max(plan.federation.max_change, plan.dp_sgd.learning_rate * (1 + noise))


def _change(update: Tensors) -> float:
    """The root mean square of the mean change. Bounded for each site, it is for their sum."""
    changes = under("change", update).values()
    squares = sum(float(np.square(one, dtype=np.float64).sum()) for one in changes)
    return math.sqrt(squares / max(sum(one.size for one in changes), 1)) / float(update["size"])


def _stray(update: Tensors) -> float:
    """The largest mean change of any one weight, which few sites may have trained."""
    sizes = under("size", update)
    largest = (
        float(np.abs(one).max(initial=0) / sizes[name])
        for name, one in under("change", update).items()
        if sizes[name]
    )
    return max(largest, default=0)


def _excess(plan: AnyPlan, update: Tensors) -> float:
    return max(_change(update), _stray(update) / ONE_WEIGHT_TIMES) / most_change(plan)


def within_bounds(plan: AnyPlan, update: Tensors) -> Tensors:
    """What an honest site does before it masks. An update that is not sound stays as it is."""
    if (
        not float(update.get("size", 0)) >= 1
        or under("change", update).keys() != under("size", update).keys()
    ):
        return update
    counts = min(1, most_size(plan) / float(update["size"]))
    moves = 1 / max(1, _excess(plan, update))
    if counts == moves == 1:
        return update
    bounded = {"size": np.array(float(update["size"]) * counts)}
    if "loss" in update:
        bounded["loss"] = np.asarray(update["loss"] * counts)
    for name, size in under("size", update).items():
        bounded[f"size/{name}"] = np.asarray(np.minimum(size, np.maximum(size * counts, 1)))
        share = float(bounded[f"size/{name}"] / size) if size else 0
        bounded[f"change/{name}"] = update[f"change/{name}"] * np.float32(share * moves)
    return bounded


def flaw_in_bounds(plan: AnyPlan, update: Tensors, sites: int) -> str | None:
    """Of one site's update, or of the sum of several."""
    if update["size"] > sites * most_size(plan) * ROUNDING:
        return "claims more data than federation.max_days allows"
    if _excess(plan, update) > ROUNDING:
        return "moves the model further than federation.max_change allows"
    return None
