"""What the commands print about sites and studies."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, Progress, TextColumn

from wattshed.app.printing import plain_console, print_table
from wattshed.app.split_wording import (
    JOINING_KEY,
    joining_rows,
    joining_verdict,
)
from wattshed.app.status_wording import awaiting_line, round_line, status_rows
from wattshed.app.wording import (
    SCORES_KEY,
    group_energy_rows,
    group_summary,
    score_rows,
    study_summary,
    verdict,
)
from wattshed.datasites.requests import all_requests
from wattshed.datasites.results import latest_finished
from wattshed.datasites.site import Site
from wattshed.models.answers import AnyScores
from wattshed.orchestrator.advice import warning_for
from wattshed.orchestrator.group_forecast import GroupForecast
from wattshed.orchestrator.progress import OnRound, Round
from wattshed.orchestrator.requests import SiteStatus
from wattshed.orchestrator.study import Results, Study
from wattshed.protocol.plan import read_plan
from wattshed.protocol.text import printable

log = logging.getLogger(__name__)

NOTICES_SHOWN = 10


def print_requests(site: Site) -> None:
    names = site.analyst_names()
    rows = [
        {
            "Number": str(request.number),
            "Study": request.name,
            "From": names[request.analyst],
            "State": request.state,
            "Reason": request.reason,
        }
        for request in all_requests(site)
    ]
    if rows:
        print_table(rows)
    print(f"To read one: wattshed site show {site.folder} NUMBER" if rows else "No requests yet.")


def print_scores(task: str, scores: dict[str, AnyScores]) -> None:
    console = plain_console()
    if rows := score_rows(scores):
        print_table(rows, numbers=True)
        console.print(SCORES_KEY[task], style="dim")
    console.print(verdict(task, scores))


def warn_if_too_small(study: Study) -> None:
    if warning := warning_for(study):
        print(warning, flush=True)


def print_results(results: Results) -> None:
    console = plain_console()
    console.print(f"\n{results.title}", style="bold")
    console.print(study_summary(results))
    if not results.one_score:
        print_scores(results.task, results.scores)
    if rows := group_energy_rows(results):
        print_table(rows, numbers=True)


def print_own_results(site: Site) -> None:
    console = plain_console()
    finished = [found[1].results() for task in SCORES_KEY if (found := latest_finished(site, task))]
    for results in finished:
        console.print(printable(results.title), style="bold")
        print_scores(results.task, results.scores)
        if rows := joining_rows(results.scores, results.findings):
            console.print(f"\nDid joining help me? {joining_verdict(results.scores)}")
            print_table(rows, numbers=True)
            console.print(JOINING_KEY, style="dim")
    if not finished:
        console.print("No study has finished here yet.")


def print_homes(sites: Sequence[Site], task: str) -> None:
    """Each home's own scores, which in a real study only its owner sees."""
    rows = []
    for site in sites:
        finished = latest_finished(site, task)
        if finished and (own := score_rows(finished[1].results().scores)):
            rows.append({"Home": site.name} | dict(list(own[-1].items())[1:]))
    if rows:
        print_table(rows, numbers=True)


def print_group_forecast(forecast: GroupForecast) -> None:
    names = {"mains_w": "Total kW", "p10_w": "10% kW", "p90_w": "90% kW"}
    rows = [
        {"Hour": f"{hour:%H:%M}"} | {names[name]: f"{row[name] / 1000:,.1f}" for name in names}
        for hour, row in forecast.table.tz_convert(forecast.timezone).iterrows()
    ]
    print_table(rows, numbers=True)
    print(group_summary(forecast), flush=True)


def print_status(study: Study, sites: Sequence[SiteStatus]) -> None:
    if rows := status_rows(study, sites):
        print_table(rows)
    else:
        print(f"No site is invited yet. Run `wattshed study invite {study.folder}`.")
    submission, progress = study.submission(), study.progress()
    for notice in progress.notices[-NOTICES_SHOWN:]:
        print(notice)
    if awaiting := study.awaited():
        print(awaiting_line(awaiting))
    if study.results():
        print(f"Finished. For the scores: wattshed study report {study.folder}")
    elif submission and (rounds := progress.rounds):
        print(round_line(rounds[-1], submission.plan.most_rounds))
    else:
        print("Submitted, with no round run yet." if submission else "Not submitted yet.")


@contextmanager
def round_progress(study: Study) -> Iterator[OnRound]:
    """A bar on a terminal, and a line for each round anywhere else."""
    rounds = read_plan(study.plan_path).most_rounds
    before = study.progress().last_round
    ends: list[tuple[int, float]] = []  # timed from the first round's end, to leave clustering out
    console = plain_console(stderr=True)
    columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(f"Round {before}/{rounds}", total=rounds, completed=before)

        def on_round(done: Round) -> None:
            ends.append((done.number, time.monotonic()))
            number, ended = ends[0]
            left_s = (
                (time.monotonic() - ended) / max(done.number - number, 1) * (rounds - done.number)
            )
            line = round_line(done, rounds)
            if done.number == rounds:
                line += "  fine-tuning"
            elif done.number > number:
                line += f"  {timedelta(seconds=round(left_s))} left"
            bar.update(task, completed=done.number, description=line)
            if not console.is_terminal:
                log.info("%s", line)

        yield on_round
