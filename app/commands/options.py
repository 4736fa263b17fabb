"""Arguments and options that several commands take."""

import sys
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from wattshed.protocol.errors import InputError


class Task(StrEnum):
    disaggregate = "disaggregate"
    forecast = "forecast"


SiteFolder = Annotated[Path, typer.Argument(metavar="SITE", help="The site's folder.")]
StudyFolder = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's folder.")]
Source = Annotated[Path, typer.Argument(metavar="FILE|SITE")]
MeterFiles = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="As the utility or device gave them."),
]
Model = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH",
        help="A study's folder or a site's. By default a site's own, or the starting model.",
    ),
]
Timezone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="Such as Europe/Paris, for times that name no zone."),
]
Weather = Annotated[
    Path | None,
    typer.Option(metavar="CSV", help="Outdoor `timestamp` and `temperature_c`, past and ahead."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]
Day = datetime | None


def day_option(meaning: str) -> Any:
    return typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=meaning)


def require_apart(out: Path | None, *inputs: Path | None, option: str = "--out") -> None:
    if out and out.exists() and any(one and one.exists() and out.samefile(one) for one in inputs):
        raise InputError(f"{option} names an input file, which would be lost. Name another file.")


def require_distinct(outputs: dict[str, Path | None], *inputs: Path | None) -> None:
    """`outputs` are by their options."""
    taken: dict[Path, str] = {}
    for option, out in outputs.items():
        require_apart(out, *inputs, option=option)
        if out and (first := taken.setdefault(out.resolve(), option)) != option:
            raise InputError(f"{first} and {option} name the same file. Give each its own.")


def require_consent(what: str, yes: bool) -> None:
    if not (yes or sys.stdin.isatty()):
        raise InputError(f"{what} Add --yes if you mean to.")
    if not yes:
        typer.confirm(f"{what} Go on?", abort=True)
