"""Commands that play both sides on one machine."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattshed.app.commands.files import dashboard
from wattshed.app.commands.options import Task
from wattshed.app.commands.reading import reads_meter_files

if TYPE_CHECKING:
    from wattshed.datasites.readers.answers import Answers
    from wattshed.lab.layout import Simulation

data_app = typer.Typer(help="Data to try things on.", no_args_is_help=True)
OUT_HELP = "Where the study and its sites go. The same command resumes there."


class DataSet(StrEnum):
    citylearn = "citylearn"


def _run(simulation: Simulation) -> None:
    from wattshed.app import terminal
    from wattshed.lab.simulation import pooled_scores, run
    from wattshed.orchestrator.requests import submitted

    sites = simulation.sites()
    terminal.warn_if_too_small(simulation.study())
    print(f"{len(sites)} datasites have approved the study. Training.", flush=True)
    with terminal.round_progress(simulation.study()) as on_round:
        results = run(simulation, on_round)
    terminal.print_results(results)
    if submitted(simulation.study()).plan.dp_sgd:
        print("\nThe exact scores, which in a real study stay with each owner:")
        terminal.print_scores(results.task, pooled_scores(simulation))
    terminal.print_homes(sites, results.task)
    print(f"To see each site's results: wattshed dashboard {simulation.folder}", flush=True)


def demo(
    task: Annotated[Task, typer.Argument()] = Task.disaggregate,
    no_dashboard: Annotated[bool, typer.Option("--no-dashboard", help="Only print.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help=OUT_HELP)] = None,
) -> None:
    """Run a whole study on simulated homes, then open the dashboard."""
    from wattshed.lab.hosting import warming

    out = out or Path("wattshed-demo-forecast" if task == Task.forecast else "wattshed-demo")
    with warming():
        from wattshed.app.terminal import print_group_forecast
        from wattshed.lab.demo import leave_a_request_waiting, prepare_demo
        from wattshed.lab.simulation import forecast_simulated_group

        _run(simulation := prepare_demo(task, out))
    if task == Task.forecast:
        print_group_forecast(forecast_simulated_group(simulation))
    leave_a_request_waiting(simulation)
    print("A second study waits for the first home to approve it, under Requests.", flush=True)
    if not no_dashboard:
        dashboard(out)


@reads_meter_files
def simulate(
    plan: Annotated[Path, typer.Argument(metavar="PLAN")],
    data: Annotated[Path, typer.Argument(metavar="DATA_DIR")],
    out: Annotated[Path, typer.Option(metavar="DIR", help=OUT_HELP)],
    *,
    answers: Answers,
) -> None:
    """Run a plan with one datasite per file, subfolder or meter in DATA_DIR."""
    from wattshed.lab.hosting import warming

    with warming():
        from wattshed.datasites.zones import zone_named
        from wattshed.lab.simulation import prepare

        _run(prepare(plan, data, out, zone_named(answers.timezone), answers))


@data_app.command()
def mock(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    homes: Annotated[int, typer.Option(min=1, max=10_000)] = 6,
    days: Annotated[
        int | None, typer.Option(min=1, max=3660, help="By default 14, or 84 for a forecast.")
    ] = None,
    mains_only: Annotated[int, typer.Option(min=0, help="How many have no sub-meters.")] = 0,
    interval: Annotated[
        int, typer.Option(min=5, max=3600, metavar="SECONDS", help="A forecast's is an hour.")
    ] = 60,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    task: Annotated[
        Task, typer.Option(help="For a forecast: the mains by the hour, and a weather file.")
    ] = Task.disaggregate,
) -> None:
    """Write simulated homes, one CSV file each."""
    from wattshed.lab.mock import write_hourly_buildings, write_mock_homes
    from wattshed.protocol.files import require_empty

    require_empty(folder)
    if task == Task.forecast:
        write_hourly_buildings(folder, {"home": homes}, days=(days := days or 84), seed=seed)
    else:
        write_mock_homes(
            folder,
            homes=homes,
            days=(days := days or 14),
            mains_only=mains_only,
            interval_s=interval,
            seed=seed,
        )
    print(f"Wrote {homes} simulated homes of {days} days to {folder}.")


@data_app.command()
def fetch(
    name: Annotated[DataSet, typer.Argument(case_sensitive=False)],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder. Default: its name.")
    ] = None,
) -> None:
    """Download a public data set, check its hash, and write one CSV file per building."""
    from wattshed.lab.citylearn import CREDIT, fetch_citylearn

    out = out or Path(name)
    print(f"Wrote {fetch_citylearn(out)} buildings to {out}.\n{CREDIT}", end="")
