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
    require_distinct,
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
    from wattshed.datasites.csv_output import write_csv

    write_csv(table, out)
    print(f"Wrote {len(table):,} rows to {out}.", file=sys.stderr)


def disaggregate(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where to write the estimates.")],
    model: Model = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Appliances that the home lacks, as in car,shower."),
    ] = None,
    daily: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Also write kWh by appliance and day.")
    ] = None,
    runs: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Also write the list of runs.")
    ] = None,
    interval: Annotated[
        int | None, typer.Option(metavar="SECONDS", help="By default, as fine as the readings.")
    ] = None,
    timezone: Timezone = None,
) -> None:
    """Split the mains into appliances, from the mains alone."""
    require_distinct({"--out": out, "--daily": daily, "--runs": runs}, source, model)
    from wattshed.app.printing import print_table
    from wattshed.app.split_wording import always_on_summary, energy_rows, split_notes
    from wattshed.datasites import usage
    from wattshed.datasites.disaggregate import disaggregate, zone_of

    estimates = disaggregate(source, model, timezone, without=without or (), interval_s=interval)
    by_day = usage.daily_usage(estimates, zone_of(source, timezone))
    print(f"Split in steps of {estimates.interval_s} s.", file=sys.stderr)
    print_table(energy_rows(estimates), numbers=True, stderr=True)  # --out may be standard output
    for line in filter(None, [always_on_summary(by_day), *split_notes(estimates)]):
        print(line, file=sys.stderr)
    _write(estimates.table, out)
    if daily:
        _write(by_day, daily)
    if runs:
        _write(usage.runs(estimates), runs)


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
