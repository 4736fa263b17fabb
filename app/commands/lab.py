"""Commands that play both sides on one machine."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattshed.app.commands.files import dashboard
from wattshed.app.commands.options import Timezone

if TYPE_CHECKING:
    from wattshed.lab.layout import Simulation

data_app = typer.Typer(help="Data to try things on.", no_args_is_help=True)
OUT_HELP = "Where the study and its sites go. The same command resumes there."


class DemoTask(StrEnum):
    disaggregate = "disaggregate"


def _run(simulation: "Simulation") -> None:
    from wattshed.app import terminal
    from wattshed.lab.simulation import run

    sites = simulation.sites()
    print(f"{len(sites)} datasites have approved the study. Training.", flush=True)
    with terminal.round_progress(simulation.study()) as on_round:
        results = run(simulation, on_round)
    terminal.print_results(results)
    terminal.print_homes(sites)
    print(f"To see each home's appliances: wattshed dashboard {simulation.folder}", flush=True)


def demo(
    task: Annotated[DemoTask, typer.Argument()] = DemoTask.disaggregate,
    no_dashboard: Annotated[bool, typer.Option("--no-dashboard", help="Only print.")] = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help=OUT_HELP)] = Path("wattshed-demo"),
) -> None:
    """Run a whole study on six simulated homes, then open the dashboard."""
    from wattshed.lab.demo import prepare_demo

    _run(prepare_demo(out))
    if not no_dashboard:
        dashboard(out)


def simulate(
    plan: Annotated[Path, typer.Argument(metavar="PLAN")],
    data: Annotated[Path, typer.Argument(metavar="DATA_DIR")],
    out: Annotated[Path, typer.Option(metavar="DIR", help=OUT_HELP)],
    timezone: Timezone = None,
) -> None:
    """Run a plan with one datasite per file or subfolder of DATA_DIR."""
    from wattshed.datasites.zones import zone_named
    from wattshed.lab.simulation import prepare

    _run(prepare(plan, data, out, zone_named(timezone)))


@data_app.command()
def mock(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    homes: Annotated[int, typer.Option(min=1, max=10_000)] = 6,
    days: Annotated[int, typer.Option(min=1, max=3660)] = 14,
    mains_only: Annotated[int, typer.Option(min=0, help="How many have no sub-meters.")] = 0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write simulated homes, one CSV file each."""
    from wattshed.lab.mock import write_mock_homes
    from wattshed.protocol.files import require_empty

    require_empty(folder)
    write_mock_homes(folder, homes=homes, days=days, mains_only=mains_only, seed=seed)
    print(f"Wrote {homes} simulated homes of {days} days to {folder}.")
