"""Text that people write and other people read."""

import re
from pathlib import Path
from typing import Annotated

import charset_normalizer
from pydantic import AfterValidator, StringConstraints, ValidationError

from wattshed.protocol.errors import InputError

MAX_TEXT_CHARACTERS = 1000
# Control codes but tab and newline, marks that reorder text, and lone surrogates.
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes, source: Path) -> str:
    """The text in a file's bytes, however the editor or spreadsheet encoded it."""
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise InputError(f"{source} is not text. Save it as UTF-8 text and try again.")
    return str(match)


def printable(text: str) -> str:
    """Spell out control characters, with which a peer could redraw a terminal."""
    return CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _filled_line(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty: fill it in")
    return one_line(text)


Line = Annotated[
    str, StringConstraints(max_length=MAX_TEXT_CHARACTERS), AfterValidator(_filled_line)
]


def first_problem(error: ValidationError) -> str:
    """One line on the first thing that is wrong. A misspelt key goes before what it left unset."""
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    where = ".".join(str(part) for part in problem["loc"])
    what = {
        "extra_forbidden": "is not a known setting: check its spelling and its section",
        "missing": "is missing: add it",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, ").removeprefix("Input "))
    return one_line(f"{where} {what}")[:300]


def format_mismatch(error: ValidationError) -> str | None:
    """What to say if something was written by a Wattshed with another format."""
    if not any(problem["loc"] == ("format",) for problem in error.errors()):
        return None
    return "it is in the format of another version of Wattshed, and the older side must upgrade"
