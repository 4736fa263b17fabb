"""The options that settle an unclear meter file, for every command that reads one."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

import typer

from wattshed.app.commands.options import Timezone


class Decimal(StrEnum):
    comma = "comma"
    point = "point"


class Stamps(StrEnum):
    start = "start"
    end = "end"


def _options(
    *,
    timezone: Timezone = None,
    unit: Annotated[
        str | None, typer.Option(metavar="W|kW|Wh|kWh", help="For values that name none.")
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="For dates such as 01/02/2025.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="NAME", help="The mains. Repeat it for parts to add up."),
    ] = None,
    maps: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="NAME=WHAT",
            help='As in "Circuit 5=fridge", "Plug=kettle in Kitchen" or "Shed=ignore".',
        ),
    ] = None,
    meter: Annotated[
        str | None, typer.Option(metavar="NAME", help="One meter of a file that has several.")
    ] = None,
    stamps: Annotated[
        Stamps | None, typer.Option(help="Whether each time starts or ends its interval.")
    ] = None,
    register: Annotated[
        bool | None,
        typer.Option("--register/--no-register", help="Whether energy is a running total."),
    ] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="For numbers such as 1.500.")] = None,
) -> None:
    """Only its signature is used."""


def reads_meter_files(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command those options, and passes them to it as its keyword `answers`."""
    options = inspect.signature(_options).parameters
    signature = inspect.signature(command, annotation_format=Format.FORWARDREF)

    @wraps(command)
    def with_answers(**given: Any) -> None:
        from wattshed.datasites.readers.answers import Answers

        answers = Answers.from_options(**{name: given.pop(name) for name in options})
        command(**given, answers=answers)

    own = [one for one in signature.parameters.values() if one.name != "answers"]
    parameters = [*own, *options.values()]
    with_answers.__dict__["__signature__"] = signature.replace(parameters=parameters)
    with_answers.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_answers
