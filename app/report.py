"""A finished study's report, as one page that needs nothing else."""

from wattshed.app.wording import (
    SCORES_KEY,
    Rows,
    figure,
    group_energy_rows,
    score_rows,
    study_summary,
    verdict,
)
from wattshed.lab.audit.pages import page_from
from wattshed.orchestrator.study import Results


def report_of(results: Results) -> bytes:
    sections: list[tuple[str, str, Rows]] = [("Summary", study_summary(results), [])]
    if rows := score_rows(results.scores):
        key = f"{verdict(results.task, results.scores)} {SCORES_KEY[results.task]}"
        sections.append(("Scores", key, rows))
    if rows := group_energy_rows(results):
        sections.append(("The group's energy", "Estimated from each home's mains.", rows))
    rounds = [
        {
            "Round": str(one.number),
            "Sites": f"{one.sites_answered} of {one.sites_asked}",
            "Loss": figure(one.loss, ".4f"),
            "Validation error": figure(one.validation_error, ".1%"),
        }
        for one in results.rounds
    ]
    sections.append(("Rounds", f"The hash of code and plan is {results.digest}.", rounds))
    return page_from("tables.html", title=results.title, sections=sections)
