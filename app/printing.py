"""Tables on a terminal. Markup is off, so users' text stays text."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table

from wattshed.protocol.text import printable

PIPED_WIDTH = 120


def plain_console(*, stderr: bool = False) -> Console:
    console = Console(markup=False, emoji=False, highlight=False, stderr=stderr)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def print_table(
    rows: Sequence[Mapping[str, str]], *, numbers: bool = False, stderr: bool = False
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    for position, heading in enumerate(headings):
        justify: JustifyMethod = "right" if numbers and position else "left"
        table.add_column(
            heading, justify=justify, overflow="fold", no_wrap=numbers and not position
        )
    for row in rows:
        table.add_row(*(row.get(heading, "n/a") for heading in headings))
    plain_console(stderr=stderr).print(table)


def print_facts(facts: Mapping[str, str]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, fact in facts.items():
        table.add_row(name, printable(fact))
    plain_console().print(table)
