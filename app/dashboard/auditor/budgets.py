"""Budgets and attacks: what each ε costs in accuracy, and what attackers achieve against it."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from wattshed.app.background import Job
from wattshed.app.dashboard.charts import BLUE, GREY, ORANGE, Figure, Trace, chart, line
from wattshed.app.dashboard.widgets import download, draw, guarded, job_button, note, say, table
from wattshed.lab.audit.outcomes import (
    REPORT_FILE,
    Cost,
    Outcome,
    budget_name,
    notes_on,
    outcomes_in,
    table_of,
)
from wattshed.orchestrator.study import Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import read_plan
from wattshed.protocol.receipts import sha256

AUDIT_FOLDER = "audit"
BUDGETS = ("0.5", "1", "3", "8", "none")
BUDGET_AXIS = "Budget for each day"


def _measured(outcomes: Sequence[Outcome], values: list[float], name: str) -> Trace:
    return line([*map(budget_name, outcomes)], values, name, BLUE, mode="lines+markers")


def _limit(outcomes: Sequence[Outcome], values: list[float | None], name: str) -> Trace:
    marker = {"symbol": "line-ew-open", "size": 22, "color": ORANGE, "line": {"width": 3}}
    return line([*map(budget_name, outcomes)], values, name, ORANGE, mode="markers", marker=marker)


def _level(outcomes: Sequence[Outcome], value: float, name: str, dash: str = "dot") -> Trace:
    names = [*map(budget_name, outcomes)]
    return line(names, [value] * len(names), name, GREY, line={"dash": dash})


def _accuracy(costs: Sequence[Cost]) -> Figure:
    traces = [_measured(costs, [one.error for one in costs], "Shared model")]
    if before := costs[0].starting_error:
        traces.append(_level(costs, before, "Before the study"))
    traces.append(_level(costs, costs[0].baseline_error, "Baseline", "dash"))
    return chart(traces, x=BUDGET_AXIS, y=costs[0].measure, yaxis={"rangemode": "tozero"})


def _bounds(outcomes: Sequence[Outcome]) -> Figure:
    traces = [
        _measured(outcomes, [one.epsilon_lower_bound for one in outcomes], "Measured lower bound"),
        _limit(outcomes, [one.epsilon for one in outcomes], "Claimed"),
    ]
    return chart(traces, x=BUDGET_AXIS, y="ε for each day")


def _guessing(outcomes: Sequence[Outcome]) -> Figure:
    traces = [
        _measured(outcomes, [100 * one.membership_accuracy for one in outcomes], "Measured"),
        _limit(outcomes, [100 * one.best_possible_accuracy for one in outcomes], "Best possible"),
        _level(outcomes, 50, "A coin"),
    ]
    return chart(traces, x=BUDGET_AXIS, y="Right guesses (%)")


def _reconstruction(outcome: Outcome) -> Figure:
    found = outcome.reconstruction
    hours = list(range(len(found.true_w)))
    traces = [
        line(hours, found.true_w, "True", GREY, line={"shape": "hv", "width": 4}),
        line(hours, found.rebuilt_w, "Rebuilt", ORANGE, line={"shape": "hv"}),
    ]
    return chart(traces, x="Hour of the day", y="Power (W)", height=260)


def _show_outcomes(outcomes: Sequence[Outcome]) -> None:
    outcomes = sorted(outcomes, key=lambda one: one.epsilon or float("inf"))
    if any(one.refutes_the_claim for one in outcomes):
        note("An attack refutes the claimed ε. Do not rely on this plan's privacy.", "failure")
    elif any(one.epsilon for one in outcomes):
        note("No attack refutes a claimed ε. That is evidence, and not proof.", "good")
    panels = {
        "Claimed ε and the measured bound": _bounds(outcomes),
        "Was this day there?": _guessing(outcomes),
    }
    if costs := [one for one in outcomes if isinstance(one, Cost)]:
        panels = {"Accuracy against ε": _accuracy(costs)} | panels
    with st.grid(min_column_width=250, gap="medium"):
        for number, (title, figure) in enumerate(panels.items()):
            with st.container():
                st.subheader(title, anchor=False)
                draw(figure, f"panel-{number}")
    table(table_of(outcomes), "\n".join(notes_on(outcomes)), numbers=True)
    st.header("Rebuilding a day from one update", anchor=False)
    with st.grid(min_column_width=250, gap="medium"):
        for number, one in enumerate(outcomes):
            with st.container():
                say(f"With {budget_name(one)}, the attack {one.reconstruction.verdict}.")
                draw(_reconstruction(one), f"rebuilt-{number}")


def _show_auditing(study: Study, out: Path) -> None:
    say(f"Train and attack the plan of {study.folder.name} at each budget, on mock homes.")
    chosen = st.pills("Budgets (ε)", BUDGETS, selection_mode="multi", default=["1", "3", "none"])

    def command() -> list[object]:
        read_plan(study.plan_path)
        if not chosen:
            raise InputError("Choose at least one budget.")
        options = "--epsilon", ",".join(chosen), "--timezone", "UTC"
        return ["audit", "budgets", study.plan_path, "--out", out, *options]

    job_button(Job(study.folder, "audit"), "Run the audit", "Auditing takes some minutes.", command)


def show(folder: Path, study: Study | None) -> None:
    if study:
        # One for each version of the plan, so that no result is shown for another's.
        version = sha256(study.plan_path.read_bytes())[:8]
        folder = study.folder / AUDIT_FOLDER / version
        with guarded():
            _show_auditing(study, folder)
    if not (outcomes := outcomes_in(folder)):
        note("This plan has not been audited yet.")
        return
    _show_outcomes(outcomes)
    if (report := folder / REPORT_FILE).exists():
        download("Report (HTML)", "audit.html", report.read_bytes)
