"""A column of text as numbers, with a point or a comma as the decimal mark."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattshed.protocol.tensors import Array

UNKNOWN = pa.array(["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "unavailable"])
SPACING = r"[\s\x{a0}\x{202f}'\x{2019}]"


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?$"


def _as_floats(cells: pa.ChunkedArray) -> Array:
    return np.asarray(pc.cast(cells, pa.float64()).to_numpy())


def _tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.replace_substring_regex(pc.utf8_lower(cells), SPACING, "")
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.is_in(cells, UNKNOWN), None, cells)


def _first_misfit(columns: pa.Table, decimal: str, thousands: str) -> str | None:
    for name, cells in zip(columns.column_names, columns.columns, strict=True):
        misfits = cells.filter(
            pc.invert(pc.match_substring_regex(cells, _spelling(decimal, thousands)))
        )
        if len(misfits):
            return f"{name} holds {misfits[0].as_py()[:40]!r}"
    return None


def parse_numbers(columns: pa.Table, *, comma_separated: bool) -> dict[str, Array]:
    """One decimal mark holds for the whole file. Raises ValueError with cause and fix."""
    names = columns.column_names
    if comma_separated:
        try:
            return {name: _as_floats(columns[name]) for name in names}
        except pa.ArrowInvalid:
            pass
    columns = pa.table({name: _tidy(columns[name]) for name in names})
    marks = [(".", ","), (",", ".")]
    misfits = [_first_misfit(columns, *pair) for pair in marks]
    if all(misfits):
        has_letters = _first_misfit(columns, ".,", ".,")
        raise ValueError(
            f"{has_letters or misfits[0]}, which is not a number like the others. "
            "Write plain numbers, and leave unknown values empty"
        )
    # Where both fit, any mark at all stands before exactly three digits.
    if not any(misfits) and (marked := _first_misfit(columns, " ", " ")):
        raise ValueError(
            f"{marked}, where the mark may be a decimal or a thousands separator. "
            "Save the numbers with no thousands separator, and with other than three decimals"
        )
    decimal, thousands = marks[bool(misfits[0])]
    return {
        name: _as_floats(
            pc.replace_substring(pc.replace_substring(columns[name], thousands, ""), decimal, ".")
        )
        for name in names
    }
