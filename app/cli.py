"""The `wattshed` command."""

import atexit
import gc
import io
import signal
import sys

import typer

from wattshed.app.commands import audit, files, lab, relay, site, study
from wattshed.app.problems import MENDABLE, described
from wattshed.protocol.logs import start_logging

BAD_INPUT = 2

app = typer.Typer(
    help="Split and forecast electricity use, with models trained where the readings live.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would print local variables, readings included
)
for command in (
    lab.demo,
    files.inspect,
    files.disaggregate,
    files.forecast,
    lab.simulate,
    files.dashboard,
):
    app.command()(command)
app.add_typer(site.app, name="site")
app.add_typer(study.app, name="study")
app.add_typer(audit.app, name="audit")
app.add_typer(relay.app, name="relay")
app.add_typer(lab.data_app, name="data")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals that are not UTF-8
    start_logging()
    atexit.register(gc.freeze)  # the last collections would take a fifth of a short command
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        app(prog_name="wattshed")
    except MENDABLE as error:
        print(f"Error: {described(error)}", file=sys.stderr)
        sys.exit(BAD_INPUT)
