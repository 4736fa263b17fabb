"""Telling a file's format by its content."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from wattshed.datasites.readers.answers import Context
from wattshed.datasites.readers.channels import Source
from wattshed.datasites.readers.header import WITHIN_CHARACTERS
from wattshed.datasites.readers.limits import NoReadings
from wattshed.datasites.readers.nem12 import OPENING, read_nem12
from wattshed.datasites.readers.sheets import (
    PARQUET_MAGIC,
    parquet_sheet,
    text_sheet,
)
from wattshed.datasites.readers.table import read_table
from wattshed.datasites.readers.unpacking import ZIP_MAGIC, Content
from wattshed.protocol.errors import InputError
from wattshed.protocol.text import decode

OLD_WORKBOOK_MAGIC = b"\xd0\xcf\x11\xe0"
XML = re.compile(r"\s*<(\?xml|!--|(\w+:)?feed\b)")


def _text_sources(content: Content, context: Context) -> list[Source]:
    try:
        text = decode(content.pop(), Path())
    except InputError:
        raise NoReadings("it is not text, a spreadsheet or Parquet. Export it as CSV") from None
    start = text[:WITHIN_CHARACTERS]
    if XML.match(start):
        from wattshed.datasites.readers.green_button import read_green_button  # loads lxml

        return read_green_button(text.lstrip().encode(), context)
    if opening := OPENING.search(start[:10_000]):
        return read_nem12(text, opening[1] or opening[2], context)
    content.append(text.encode())
    del text
    return [read_table(text_sheet(start, content.pop()), context)]


def sources_in(
    content: Content, context: Context
) -> Iterator[tuple[str, Callable[[], list[Source]]]]:
    """For each worksheet, or else for the whole: its name, and a call that reads it."""
    if content[0].startswith((ZIP_MAGIC, OLD_WORKBOOK_MAGIC)):
        from wattshed.datasites.readers.workbooks import workbook_texts

        for name, text in workbook_texts(content.pop()):
            yield name, partial(_text_sources, [text], context)
    elif content[0].startswith(PARQUET_MAGIC):
        yield "", lambda: [read_table(parquet_sheet(content.pop()), context)]
    else:
        yield "", partial(_text_sources, content, context)
