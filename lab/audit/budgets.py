"""`audit budgets`: the same study at each budget, with its error beside the attacks' success."""

import logging
from collections.abc import Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from wattshed.datasites.requests import all_requests
from wattshed.datasites.tasks import participation_in
from wattshed.lab.audit.attacks import Attacker
from wattshed.lab.audit.outcomes import Cost
from wattshed.lab.layout import Simulation
from wattshed.lab.plans import at_budget, revised
from wattshed.lab.simulation import pooled_scores, prepare_plan, run
from wattshed.models.answers import AnyScores, scores_of
from wattshed.models.forecasting.scores import ForecastScores
from wattshed.models.tasks import starting_weights
from wattshed.protocol.errors import InputError
from wattshed.protocol.guarantee import scored_days
from wattshed.protocol.plan import AnyPlan

MEASURES = {"forecast": "next-hour MSE, on z-scores", "disaggregate": "mean absolute error, W"}

log = logging.getLogger(__name__)


def error_of(scores: AnyScores | None, plan: AnyPlan) -> float:
    if isinstance(scores, ForecastScores):
        error = scores.next_hour.mse if scores.next_hour else None
    else:
        error = scores.mean.mae_w if scores else None
    if error is None:
        raise InputError(f"No home can be scored from {scored_days(plan)}. Move the plan's dates.")
    return error


def starting_error(simulation: Simulation, plan: AnyPlan) -> float | None:
    """None for a network that gives no estimate before it is trained."""
    weights = starting_weights(plan)
    recipes = (participation_in(site, all_requests(site)[0]).recipe for site in simulation.sites())
    total = np.sum([recipe.shared_sums(weights) for recipe in recipes], axis=0)
    scores = scores_of(plan, {"shared": total}).get("shared")
    return error_of(scores, plan) if scores else None


def compare_budgets(
    plan: AnyPlan, data: Path, epsilons: Sequence[float | None], out: Path, zone: ZoneInfo
) -> list[Cost]:
    # Fine-tuning stays at home, and has no bearing on the shared model or the attacks.
    plan = revised(plan, training={"fine_tune_steps": 0})
    plans = {epsilon: at_budget(plan, epsilon) for epsilon in epsilons}
    log.info("Preparing the attacks.")
    attacker, costs = Attacker(plan, data, zone), list[Cost]()
    for epsilon, its_plan in plans.items():
        name = "none" if epsilon is None else f"{epsilon:g}"
        log.info("Training and attacking at ε = %s.", name)
        run(simulation := prepare_plan(its_plan, data, out / f"epsilon-{name}", zone))
        scores = pooled_scores(simulation)
        error, shared = error_of(scores.get("shared"), plan), scores["shared"]
        costs.append(
            Cost(
                **dict(attacker.at(epsilon)),
                measure=MEASURES[plan.task],
                error=error,
                starting_error=costs[0].starting_error
                if costs
                else starting_error(simulation, plan),
                baseline_error=error_of(scores["last_hour"], plan)
                if isinstance(shared, ForecastScores)
                else shared.mean.always_off_mae_w,
            )
        )
    return costs
