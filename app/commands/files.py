"""Commands that look at files and folders."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from wattshed.app.commands.options import AsJson, MeterFiles, Timezone
from wattshed.protocol.errors import InputError


def inspect(files: MeterFiles, as_json: AsJson = False, timezone: Timezone = None) -> None:
    """Say what meter files hold, and what is wrong with them."""
    from wattshed.app.terminal import print_inspection
    from wattshed.datasites import inspection
    from wattshed.datasites.readers import read_meter_file
    from wattshed.datasites.zones import zone_named

    zone = zone_named(timezone)
    for path in files:
        found = inspection.inspect(str(path), read_meter_file(path, zone))
        if as_json:
            print(found.model_dump_json())
        else:
            print_inspection(found)


def disaggregate(
    source: Annotated[Path, typer.Argument(metavar="FILE|SITE")],
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where to write the estimates.")],
    model: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A study's folder or a site's. A site has its own."),
    ] = None,
    timezone: Timezone = None,
) -> None:
    """Split the mains into appliances, from the mains alone."""
    if out.exists() and source.exists() and out.samefile(source):
        raise InputError("--out names the meter file, which would be lost. Name another file.")
    from wattshed.datasites.disaggregate import disaggregate
    from wattshed.datasites.estimates import write_csv

    table = disaggregate(source, model, timezone)
    write_csv(table, out)
    print(f"Wrote {len(table):,} rows to {out}.", file=sys.stderr)


def dashboard(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A site's folder, a study's or a simulation's.")
    ],
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default, the first free from 8501.")
    ] = None,
) -> None:
    """Show results in the browser, on this machine only."""
    from wattshed.app.dashboard.server import serve

    serve(folder, port)
