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
    Weather,
    require_apart,
    require_distinct,
)
from wattshed.app.commands.reading import reads_meter_files

if TYPE_CHECKING:
    import pandas as pd

    from wattshed.datasites.readers.answers import Answers

METERS_IN_FULL = 20


@reads_meter_files
def inspect(files: MeterFiles, as_json: AsJson = False, *, answers: Answers) -> None:
    """Say what meter files or a site hold, and what is wrong with them."""
    from wattshed.app.inspection_terminal import print_inspection
    from wattshed.datasites.intake import inspect_sources

    for number, found in enumerate(inspect_sources(files, answers)):
        if as_json:
            print(found.model_dump_json(ensure_ascii=True))
        else:
            print_inspection(found, briefly=bool(found.meter) and number >= METERS_IN_FULL)


def write_table(table: pd.DataFrame, out: Path) -> None:
    from wattshed.datasites.csv_output import write_csv

    write_csv(table, out)
    print(f"Wrote {len(table):,} rows to {out}.", file=sys.stderr)


@reads_meter_files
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
    *,
    answers: Answers,
) -> None:
    """Split the mains into appliances, from the mains alone."""
    require_distinct({"--out": out, "--daily": daily, "--runs": runs}, source, model)
    from wattshed.app.printing import print_table
    from wattshed.app.split_wording import always_on_summary, energy_rows, split_notes
    from wattshed.datasites import usage
    from wattshed.datasites.disaggregate import disaggregate, zone_of

    estimates = disaggregate(
        source, model, answers.timezone, answers=answers, without=without or (), interval_s=interval
    )
    by_day = usage.daily_usage(estimates, zone_of(source, answers.timezone))
    print(f"Split in steps of {estimates.interval_s} s.", file=sys.stderr)
    print_table(energy_rows(estimates), numbers=True, stderr=True)  # --out may be standard output
    for line in filter(None, [always_on_summary(by_day), *split_notes(estimates)]):
        print(line, file=sys.stderr)
    write_table(estimates.table, out)
    if daily:
        write_table(by_day, daily)
    if runs:
        write_table(usage.runs(estimates), runs)


@reads_meter_files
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
    *,
    answers: Answers,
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
        timezone=answers.timezone,
        answers=answers,
    )
    write_table(table, out)


def dashboard(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A site, a study, a simulation or an audit.")
    ],
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default, the first free from 8501.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. In a container, 0.0.0.0.")
    ] = "127.0.0.1",
    auditor: Annotated[bool, typer.Option("--auditor", help="Only the auditor's pages.")] = False,
) -> None:
    """Open the pages for owners, analysts and auditors. Only the printed link gets in."""
    from wattshed.app.dashboard.server import serve

    serve(folder, port, host, auditor=auditor)
