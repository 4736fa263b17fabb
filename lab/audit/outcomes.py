"""What the attacks found, and its wording. It loads no torch."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from wattshed.protocol.errors import InputError

BUDGETS_FILE, ATTACKS_FILE, REPORT_FILE = "budgets.json", "attacks.json", "report.html"
RECOGNISABLE = 0.5


class Rebuilt(BaseModel):
    true_w: list[float]
    rebuilt_w: list[float]
    error: FiniteFloat  # RMS, as a share of a flat line's at the true mean: 0 is a perfect copy

    @property
    def verdict(self) -> str:
        return "succeeds" if self.error < RECOGNISABLE else "fails"


class Outcome(BaseModel):
    epsilon: float | None
    delta: float
    epsilon_lower_bound: float
    confidence: float
    canaries: int
    canary_accuracy: float
    membership_days: int
    membership_accuracy: float
    membership_auc: float | None
    best_possible_accuracy: float  # of any attack on any day, at this budget
    reconstruction: Rebuilt

    @property
    def refutes_the_claim(self) -> bool:
        return self.epsilon is not None and self.epsilon_lower_bound > self.epsilon


class Cost(Outcome):
    """Errors are exact, and on the test days. In a real study only each owner would see them."""

    measure: str
    error: float  # the shared model's
    starting_error: float | None  # before the study
    baseline_error: float  # of the hour before, or of always off


def budget_name(outcome: Outcome) -> str:
    return "no noise" if outcome.epsilon is None else f"ε = {outcome.epsilon:g}"


def _row(one: Outcome) -> dict[str, str]:
    rebuilt = one.reconstruction
    return (
        {"Budget": budget_name(one)}
        | ({"Error": f"{one.error:.4g}"} if isinstance(one, Cost) else {})
        | {
            "ε at least": f"{one.epsilon_lower_bound:.2f}",
            "Canaries right": f"{one.canary_accuracy:.0%}",
            "Days right": f"{one.membership_accuracy:.0%}",
            "Days' AUC": "n/a" if one.membership_auc is None else f"{one.membership_auc:.2f}",
            "Best possible": f"{one.best_possible_accuracy:.0%}",
            "Worst-case reconstruction": f"{rebuilt.verdict} ({rebuilt.error:.2f})",
        }
    )


def table_of(outcomes: Sequence[Outcome]) -> list[dict[str, str]]:
    return list(map(_row, outcomes))


def notes_on(outcomes: Sequence[Outcome]) -> list[str]:
    first = outcomes[0]
    notes = [
        f"ε is for one day, at δ = {first.delta:g}. The lower bound holds with "
        f"{first.confidence:.1%} confidence, from {first.canaries:,} mock canary days. Days right "
        f"is how often the attacker told whether each of {first.membership_days:,} of the data's "
        "days was there; a coin gets 50%. Over few days, luck can pass the best possible share.",
        "Reconstruction is the worst case: one example, one step, the whole budget and no secure "
        "sum. In brackets is its error as a share of a flat line's, so 0 is a perfect copy.",
    ]
    if isinstance(first, Cost):
        note = f"Error is the shared model's {first.measure}. "
        note += f"The baseline's is {first.baseline_error:.4g}"
        before = (
            f", and the model's before the study {first.starting_error:.4g}"
            if first.starting_error
            else ""
        )
        notes.insert(0, f"{note}{before}.")
    refuted = [
        f"The attack REFUTES the claim of {budget_name(one)}."
        for one in outcomes
        if one.refutes_the_claim
    ]
    return notes + refuted


def outcomes_in(folder: Path) -> Sequence[Outcome]:
    """Of the latest audit there, if any."""
    paths = [path for name in (BUDGETS_FILE, ATTACKS_FILE) if (path := folder / name).is_file()]
    if not paths:
        return []
    path = max(paths, key=lambda one: one.stat().st_mtime_ns)
    try:
        return TypeAdapter(list[Cost | Outcome]).validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path} is damaged. Run the audit again.") from None
