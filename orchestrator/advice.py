"""Whether a private study is large enough to learn more than its noise hides."""

import math

from wattshed.orchestrator.requests import site_statuses, submitted
from wattshed.orchestrator.study import Study
from wattshed.protocol.guarantee import noise_in_sites, training_days
from wattshed.protocol.plan import AnyPlan, DisaggregationPlan

FROM_NOTHING = 0.25  # a forecaster that knows nothing gains from a much weaker signal


def sites_to_gain(plan: AnyPlan) -> int:
    """For all rounds' noise together to be no larger than the usual signal, in each cluster."""
    needed = noise_in_sites(plan) / plan.training.rounds * plan.clustering.public_clusters
    return math.ceil(needed * (1 if plan.model.starts_trained else FROM_NOTHING))


def _needs_many_steps(plan: AnyPlan) -> bool:
    if isinstance(plan, DisaggregationPlan):
        return not plan.model.starts_trained
    return plan.model.network == "stl-lstm"


def _able_sites(study: Study, plan: AnyPlan) -> int:
    """Those that have the meters, going by the columns that they offer."""
    wanted = plan.data.appliance_columns if isinstance(plan, DisaggregationPlan) else None
    enrolled = (site for site in site_statuses(study) if site.address)
    return sum(not wanted or bool({*wanted} & {*site.columns}) for site in enrolled)


def warning_for(study: Study) -> str | None:
    needed = sites_to_gain(plan := submitted(study).plan)
    if needed and _needs_many_steps(plan):
        return (
            "Warning: this network starts from nothing and needs hundreds of steps, so this study "
            "is too small to gain, and owners' budget would be spent for good. Nothing is spent "
            "before training starts: take [model] out of the plan, to start from the shipped one."
        )
    if not needed or (sites := _able_sites(study, plan)) >= needed:
        return None
    return (
        f"Warning: this study is too small to gain. At {plan.privacy}, and {training_days(plan)} "
        f"to train on, noise outweighs what fewer than about {needed:,} sites can teach. Sites "
        f"with the meters: {sites}. The model will end much as it began, and owners' budget will "
        "be spent for good. Nothing is spent before training starts: enrol more sites, use more "
        "days, or raise ε. Doubling the days or ε divides the sites needed by about four."
    )
