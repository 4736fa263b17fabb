"""Commands that look at files and folders."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattshed.app.commands.options import (
    AsJson,
    MeterFiles,
    Model,
    Source,
    Timezone,
    Weather,
    require_apart,
)

if TYPE_CHECKING:
    import pandas as pd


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


def _write(table: "pd.DataFrame", out: Path) -> None:
    from wattshed.datasites.estimates import write_csv

    write_csv(table, out)
    print(f"Wrote {len(table):,} rows to {out}.", file=sys.stderr)


def disaggregate(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where to write the estimates.")],
    model: Model = None,
    timezone: Timezone = None,
) -> None:
    """Split the mains into appliances, from the mains alone."""
    require_apart(out, source, model)
    from wattshed.datasites.disaggregate import disaggregate

    _write(disaggregate(source, model, timezone), out)


def forecast(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where to write the forecast.")],
    model: Model = None,
    hours: Annotated[
        int | None,
        typer.Option(min=1, max=96, help="How far past the last reading: 24, or 1 in a backtest."),
    ] = None,
    weather: Weather = None,
    backtest_from: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Forecast each past hour from then, as if it lay ahead."),
    ] = None,
    country: Annotated[
        str | None, typer.Option(metavar="CODE", help="For public holidays, such as CH or CH-ZH.")
    ] = None,
    timezone: Timezone = None,
) -> None:
    """Forecast the mains by the hour, with a 10% to 90% band."""
    require_apart(out, source, model, weather)
    from wattshed.datasites.forecast import forecast

    table = forecast(
        source,
        model,
        hours=hours,
        weather=weather,
        backtest_from=backtest_from,
        country=country,
        timezone=timezone,
    )
    _write(table, out)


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
