"""Writing tables as our own CSV."""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from wattshed.protocol.files import write_output

ROWS_AT_ONCE = 20_000
FORMULA_START = r'(^|[,;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])'


def _as_written(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):  # whole numbers are written several times as fast
            return pc.cast(column, pa.int32())
    if not pa.types.is_timestamp(column.type):
        return column
    try:
        times = pc.cast(column, pa.timestamp("s"))
    except pa.ArrowInvalid:
        times = pc.cast(column, pa.timestamp("ms"))
    texts = pc.replace_substring(pc.cast(times, pa.string()), " ", "T")
    return pc.binary_join_element_wise(texts, "Z", "")


def csv_of(table: pd.DataFrame) -> bytes:
    """The index comes first, and times are in UTC."""
    found = pa.Table.from_pandas(
        table.reset_index(names=table.index.name or "timestamp"), preserve_index=False
    )
    buffer = io.BytesIO()
    buffer.write(",".join(found.column_names).encode() + b"\n")
    options = arrow_csv.WriteOptions(include_header=False, quoting_style="none")
    for rows in found.to_batches(ROWS_AT_ONCE):
        arrow_csv.write_csv(
            pa.table([*map(_as_written, rows.columns)], found.column_names), buffer, options
        )
    return buffer.getvalue()


def write_csv(table: pd.DataFrame, path: Path) -> None:
    write_output(path, csv_of(table))


def csv_of_texts(rows: Sequence[Mapping[str, str]]) -> bytes:
    """With an apostrophe wherever a spreadsheet could start a formula, whatever it splits at."""
    table = pd.DataFrame(rows).fillna("").replace(FORMULA_START, r"\1'", regex=True)
    return table.to_csv(index=False).encode("utf-8-sig")
