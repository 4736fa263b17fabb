"""What a private plan costs: the dates that each release reads, its sensitivity and its noise.

Every release is a sum of one vector for each day, clipped to a length C. One day's readings touch
m of those vectors, and can turn each right round, so they move the sum by at most 2mC.
"""

import math
from datetime import timedelta

from wattshed.protocol.accounting import Charge, Days, mu_squared_of
from wattshed.protocol.messages import Kind
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.sections import Budget

CHOICE_SHARE = 0.1  # of the training days' μ², for choosing a cluster
USUAL_SIGNAL = 0.008  # in one weight of the mean of clipped gradients, as a share of the clip
UNIT_CLIP = 1.0  # of a day's scores, and of its likeness to the centroids


def training_days(plan: AnyPlan) -> Days:
    first, validation, _, _ = plan.data.public_split
    return Days(first, validation - timedelta(1))


def scored_days(plan: AnyPlan) -> Days:
    _, _, test, end = plan.data.public_split
    return Days(test, end - timedelta(1))


def days_touched(plan: AnyPlan) -> int:
    """m: a day's own vector, and those of the later days that read it as context."""
    return 1 + plan.context_days


def _charge(days: Days, sensitivity: float, mu_squared: float) -> Charge:
    sigma = sensitivity / math.sqrt(mu_squared)
    return Charge(days=days, sensitivity=sensitivity, sigma=sigma, steps=1)


def charges_of(plan: AnyPlan) -> dict[Kind, Charge]:
    """Of one release of each kind. Scores read no training day, so they get a whole budget."""
    if not isinstance(plan.privacy, Budget):
        return {}
    assert plan.dp_sgd is not None
    whole, m = mu_squared_of(plan.privacy.epsilon, plan.privacy.delta), days_touched(plan)
    charges: dict[Kind, Charge] = {}
    to_choose = whole * CHOICE_SHARE * (plan.clustering.method != "basic")
    if to_choose:
        charges["match"] = _charge(training_days(plan), 2 * UNIT_CLIP, to_choose)
    a_round = (whole - to_choose) / plan.training.rounds
    charges["train"] = _charge(training_days(plan), 2 * m * plan.dp_sgd.clip, a_round)
    if "scores" in plan.outputs:
        charges["score"] = _charge(scored_days(plan), 2 * m * UNIT_CLIP, whole)
    return charges


def sigma_of(plan: AnyPlan, kind: Kind) -> float:
    """Zero in a plan that trains day by day with `privacy = "none"`."""
    return charges_of(plan)[kind].sigma if isinstance(plan.privacy, Budget) else 0.0


def whole_charges(plan: AnyPlan) -> dict[Kind, Charge]:
    """Of all the study's releases of each kind."""
    charges = charges_of(plan)
    if a_round := charges.get("train"):
        charges["train"] = a_round.model_copy(update={"steps": plan.training.rounds})
    return charges


def mu_squared_of_all_days(plan: AnyPlan) -> float:
    """For readings that differ on every day of the study, so that each day's vector can turn."""
    return sum(
        charge.mu_squared
        * (charge.days.length / (1 if kind == "match" else days_touched(plan))) ** 2
        for kind, charge in whole_charges(plan).items()
    )


def noise_in_sites(plan: AnyPlan) -> float:
    """The number of sites at which a round's average holds as much signal as noise."""
    if not plan.is_private:
        return 0.0
    assert plan.dp_sgd is not None
    noise = sigma_of(plan, "train") / (plan.dp_sgd.clip * training_days(plan).length)
    return (noise / USUAL_SIGNAL) ** 2
