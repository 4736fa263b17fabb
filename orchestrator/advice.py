"""Whether a private study is large enough to learn more than its noise hides."""

import math

from wattshed.orchestrator.requests import submitted
from wattshed.orchestrator.study import Study
from wattshed.protocol.guarantee import noise_in_sites, training_days
from wattshed.protocol.plan import AnyPlan

FROM_NOTHING = 0.25  # a network that knows nothing gains from a much weaker signal


def sites_to_gain(plan: AnyPlan) -> int:
    """For all rounds' noise together to be no larger than the usual signal, in each cluster."""
    needed = noise_in_sites(plan) / plan.training.rounds * plan.clustering.public_clusters
    return math.ceil(needed * (1 if plan.model.starts_trained else FROM_NOTHING))


def warning_for(study: Study) -> str | None:
    plan, sites = submitted(study).plan, len(study.analyst.enrolled())
    if sites >= (needed := sites_to_gain(plan)):
        return None
    return (
        f"Warning: this study is too small to gain. At {plan.privacy}, and {training_days(plan)} "
        f"to train on, noise outweighs what fewer than about {needed:,} sites can teach. Sites "
        f"enrolled: {sites}. The model will end much as it began, and owners' budget will be "
        "spent for good. Nothing is spent before training starts: enrol more sites, use more "
        "days, or raise ε. Doubling the days or ε divides the sites needed by about four."
    )
