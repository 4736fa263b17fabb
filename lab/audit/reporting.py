"""The attacks' outcomes as a table, as JSON and as a page."""

import json
from collections.abc import Sequence
from pathlib import Path

from wattshed.lab.audit import plots
from wattshed.lab.audit.attacks import Outcome
from wattshed.lab.audit.budgets import Cost
from wattshed.lab.audit.membership import ROUNDS
from wattshed.lab.audit.pages import write_page
from wattshed.protocol.files import write_whole
from wattshed.protocol.plan import AnyPlan

REPORT_FILE = "report.html"


def _row(one: Outcome) -> dict[str, str]:
    rebuilt = one.reconstruction
    return (
        {"Budget": plots.budget_name(one)}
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
        "days was there; a coin gets 50%.",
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
        f"The attack REFUTES the claim of {plots.budget_name(one)}."
        for one in outcomes
        if one.refutes_the_claim
    ]
    return notes + refuted


def write_report(plan: AnyPlan, outcomes: Sequence[Outcome], json_path: Path) -> Path:
    write_whole(json_path, json.dumps([one.model_dump() for one in outcomes], indent=1).encode())
    write_page(
        "attacks.html",
        page := json_path.with_name(REPORT_FILE),
        title=f"Privacy audit: {plan.about.title}",
        rows=table_of(outcomes),
        notes=notes_on(outcomes),
        rounds=ROUNDS,
        trade_off=plots.trade_off(outcomes),
        reconstructions=plots.reconstructions(outcomes),
    )
    return page
