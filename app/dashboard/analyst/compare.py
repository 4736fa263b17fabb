"""Compare: an analyst's studies side by side."""

import streamlit as st

from wattshed.app.dashboard.analyst.charts import curves
from wattshed.app.dashboard.analyst.progress import validation_curve
from wattshed.app.dashboard.widgets import download_rows, draw, link_to, note, table
from wattshed.app.wording import ERROR_AXIS, figure
from wattshed.orchestrator.study import Study

AT_FIRST = 6
KEY = (
    "Errors are on test days, as a share of a simple guess's: always off for appliances, and the "
    "7-day mean for forecasts, or the last hour in a study with one score. Compare only studies of "
    "the same task, sites and days."
)


def _column(study: Study) -> dict[str, str]:
    submission, results = study.submission(), study.results()
    state = "running" if study.is_running() else "submitted" if submission else "a draft"
    column = {"State": "finished" if results else state}
    if submission:
        plan = submission.plan
        column |= {
            "Title": plan.about.title,
            "Task": plan.task,
            "Network": "custom" if plan.custom else plan.model.network,
            "Method": plan.clustering.method,
            "Privacy": str(plan.privacy),
            "Days": f"{plan.data.first_day or 'the first'} to {plan.data.last_day or 'the last'}",
            "Rounds": f"{study.progress().last_round} of {plan.most_rounds}",
        }
    if results:
        errors = {name: one.error for name, one in results.scores.items()}
        column |= {
            "Sites scored": f"{len(results.scored):,}",
            "Shared model's error": figure(errors.get("shared"), ".1%"),
            "Fine-tuned error": figure(errors.get("fine_tuned"), ".1%"),
        }
        if score := results.one_score:
            noise = f" ± {score.doubt:.0%}" if score.doubt else ""
            column["Shared model's error"] = figure(score.error, ".1%") + noise
    return column


def show(studies: list[Study]) -> None:
    if len(studies) < 2:
        note("There is one study so far. Others with the same sites will show beside it.")
        link_to("Plan", "Make another study")
    by_name = {one.folder.name: one for one in studies}
    chosen = st.multiselect("Studies", by_name, list(by_name)[:AT_FIRST])
    if not (columns := {name: _column(by_name[name]) for name in chosen}):
        return
    facts = dict.fromkeys(fact for column in columns.values() for fact in column)
    rows = [{"": fact} | {n: one.get(fact, "") for n, one in columns.items()} for fact in facts]
    table(rows, KEY)
    download_rows("This table (CSV)", "studies.csv", [{"Study": n} | c for n, c in columns.items()])
    for task, axis in ERROR_AXIS.items():
        alike = (name for name, column in columns.items() if column.get("Task") == task)
        found = {
            n: curve for n in alike if (curve := validation_curve(by_name[n].progress().rounds))
        }
        if found:
            draw(curves(found, axis).update_layout(showlegend=True), f"compared-{task}")
