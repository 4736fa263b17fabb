"""What a plan lets out and what that risks, in words for an owner."""

from collections.abc import Sequence

from wattshed.datasites.ledger import Stretch
from wattshed.models.answers import TRACE_DAYS
from wattshed.models.forecasting.group import GROUP_SIZE, PAST_DAYS
from wattshed.protocol.accounting import best_guess_share, epsilon_of, mu_squared_of
from wattshed.protocol.guarantee import mu_squared_of_all_days
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.request import Files, declared_shapes, numbers_in
from wattshed.protocol.sections import Budget

NO_PRIVACY = (
    "NONE. This study uses no differential privacy, so there is no limit on what the analyst can "
    "learn from what leaves. With effort, they could work out parts of your readings, such as "
    "when you are at home."
)
SCORES = {
    "disaggregate": (
        "Scores: for each sub-metered appliance, the models' errors, and the appliance's total "
        "energy, its spread and its running time on the days used for checking."
    ),
    "forecast": "Scores: the total errors of the model and of simple guesses on the days checked.",
}


def _clustering(plan: AnyPlan) -> str:
    curve = "your average week by the hour"
    if plan.period_edges:
        curve = "your use in every hour of the training days"
    each = f" in each {plan.clustering.period}" if plan.is_adaptive else ""
    others = plan.clustering.min_sites - 1
    summed = f"masked and added to that of at least {others} others. The analyst sees only sums, "
    summed += "but by comparing them could still work out yours."
    return (
        f"Which of many trial groups of sites you are most like{each}. To find the groups, "
        f"{curve} is scaled, then {summed if others else 'may be shown to the analyst on its own.'}"
    )


def _updates(plan: AnyPlan, files: Files) -> str:
    updates = f"Up to {plan.most_rounds} model updates learnt from your readings"
    if plan.custom:
        count = numbers_in(declared_shapes(files))
        return (
            f"{updates}, each of {count:,} numbers that the analyst's code chooses, with a loss "
            "and the amount of data. The code could put your readings themselves in those numbers."
        )
    if plan.dp_sgd:
        return f"{updates}{', each with noise added here' * plan.is_private}."
    return f"{updates}, each with its training loss and the amount of data behind it."


def what_leaves(plan: AnyPlan, files: Files) -> list[str]:
    lines, noised = [_updates(plan, files)], ", with noise" * plan.is_private
    if plan.clustering.method != "basic":
        choice = f"Once, which of a few simulated buildings you are most like{noised}."
        lines.append(choice if plan.dp_sgd else _clustering(plan))
    if "scores" in plan.outputs:
        one = f"One score: the model's error beside a simple guess's, on the last days{noised}."
        lines.append(one if plan.has_one_score else SCORES[plan.task])
    if "group_energy" in plan.outputs:
        lines.append("With the scores: the energy that each appliance is estimated to use a day.")
    lines.append(
        f"Updates and scores are masked, and opened only as sums over {plan.federation.min_group} "
        "or more sites. That relies on the analyst running no sites of their own."
        if plan.federation.secure_sum
        else "There is no secure sum: the analyst sees your updates and scores on their own."
    )
    if "group_forecast" in plan.outputs:
        lines.append(
            "Only if you also share forecasts: for any day asked while the approval lasts, your "
            f"hourly forecast and its errors over the {PAST_DAYS} days before, masked and added "
            f"to those of at least {GROUP_SIZE - 1} others; also when your readings end, and which "
            "days have gaps. This uses all your readings after the days above too, including "
            "those you add later. Comparing sums could show your hourly use."
        )
    if "traces" in plan.outputs:
        lines.append(
            f"Only if you also share traces: your mains and each appliance's estimate, step by "
            f"step, for the last {TRACE_DAYS} days. That is as private as the readings themselves."
        )
    return lines


def privacy_in_short(plan: AnyPlan) -> str:
    """For someone who has never heard of ε."""
    if not isinstance(plan.privacy, Budget):
        return (
            "Nothing limits what this study could reveal, such as when you are at home. Say yes "
            "only if you would trust these people with your readings."
        )
    share = best_guess_share(mu_squared_of(plan.privacy.epsilon, plan.privacy.delta))
    return (
        "Noise is added before anything leaves. Someone guessing which of two things you did on "
        f"one day would be right at most {100 * share:.0f} times in 100, where a coin toss gets "
        "50. Habits that you repeat on many days could still show."
    )


def cap_in_words(cap: Budget) -> str:
    share = best_guess_share(mu_squared_of(cap.epsilon, cap.delta))
    return (
        f"Your cap is {cap}, over all studies and analysts. At the cap, a guess between two "
        f"versions of one day is right at most {100 * share:.0f} times in 100."
    )


def privacy_in_words(plan: AnyPlan, delta: float) -> list[str]:
    """At the site's own δ, whichever the plan chose."""
    undoing = "Revoking stops further rounds, but cannot take back what has left."
    if not isinstance(plan.privacy, Budget):
        return [NO_PRIVACY, undoing]
    mu_squared = mu_squared_of(plan.privacy.epsilon, plan.privacy.delta)
    return [
        f"ε = {epsilon_of(mu_squared, delta):.3g} for each day (δ = {delta:g}). Someone who knew "
        "all your other days, and had to tell which of two versions of one day was true, would be "
        f"right at most {100 * best_guess_share(mu_squared):.0f} times in 100. A coin gets 50.",
        "That does not hide habits, since they repeat: for all the study's days together, "
        f"ε = {epsilon_of(mu_squared_of_all_days(plan), delta):,.0f}.",
        undoing,
    ]


def balance_rows(balance: Sequence[Stretch]) -> list[dict[str, str]]:
    return [
        {
            "Days": str(one.days),
            "ε spent": f"{one.spent_epsilon:.2f}",
            "ε once approved studies end": f"{one.promised_epsilon:.2f}",
        }
        for one in balance
    ]
