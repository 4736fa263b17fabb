"""Columns of text as numbers, with a point or a comma as the decimal mark."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattshed.datasites.readers.limits import Unreadable
from wattshed.protocol.tensors import Array

UNKNOWN = (
    r"^([-\x{2013}\x{2014}?]*|n[/.]?[abdv]\.?|k\.a\.|nan|null|none|unknown|unavailable|missing|nodata|noct"
    r"|#[a-z/0]+[!?]?|[-+]?inf(inity)?)$"
)
SPACING = r"[\s'\x{2019}=\x22\x{200b}\x{feff}]"
UNIT = r"[km]?wh?$"
PREFIXES = {"w": 1, "k": 1e3, "m": 1e6}
THOUSANDS = {".": ",", ",": "."}
SAMPLES = 2000


class Numbers(NamedTuple):
    values: Array
    misfits: Array | None = None  # the rows that hold something else, and count as NaN
    unit: str | None = None  # as written beside each number, in lower case


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?$"


def _fits(cells: pa.Array, decimal: str) -> pa.Array:
    return pc.match_substring_regex(cells, _spelling(decimal, THOUSANDS[decimal]))


def _as_floats(cells: pa.Array | pa.ChunkedArray) -> Array:
    return np.asarray(pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def may_hold(cells: pa.ChunkedArray, characters: bytes) -> bool:
    """A look at the raw bytes, many times faster than one at each cell."""
    buffers = (chunk.buffers()[2] for chunk in cells.chunks)
    texts = (buffer.to_pybytes() for buffer in buffers if buffer)
    return any(one in text for text in texts for one in characters)


def _tidy(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_lower(pc.utf8_normalize(cells, "NFKC"))
    cells = pc.replace_substring(pc.replace_substring_regex(cells, SPACING, ""), "\u2212", "-")
    return pc.if_else(pc.match_substring_regex(cells, UNKNOWN), None, cells)


def _without_unit(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, UNIT, "")


def number_share(cells: Sequence[str]) -> float:
    """Among the cells that hold anything."""
    known = _without_unit(_tidy(pa.array(cells, pa.string())).drop_null())
    return float(pc.mean(pc.or_(_fits(known, "."), _fits(known, ","))).as_py() or 0)


def decimal_mark(columns: Sequence[pa.ChunkedArray], usual: str | None) -> str:
    """One mark holds for a whole file. `usual` is the one that its separator implies."""
    texts = [
        cells for cells in columns if pa.types.is_string(cells.type) and may_hold(cells, b".,")
    ]
    marked = pa.array([], pa.string())
    for rows in (SAMPLES, None):
        for cells in texts:
            cells = cells[:rows]
            cells = pc.unique(cells.filter(pc.match_substring_regex(cells, r"[.,]\d")))
            cells = _without_unit(_tidy(cells))
            point, comma = _fits(cells, "."), _fits(cells, ",")
            votes = [pc.sum(pc.and_not(*pair)).as_py() for pair in ((point, comma), (comma, point))]
            if any(votes):
                return "." if votes[0] >= votes[1] else ","
            # What is left has its marks before exactly three digits.
            marked = pa.concat_arrays([marked, cells.filter(point)])
    if not len(marked) or (usual and pc.all(pc.match_substring(marked, usual)).as_py()):
        return usual or "."
    raise Unreadable(
        f"in {marked[0].as_py()!r} the mark may be a decimal or a thousands separator. "
        "Say what the decimal mark is, with --decimal comma or --decimal point"
    )


def parse_numbers(cells: pa.ChunkedArray, decimal: str) -> Numbers:
    if not pa.types.is_string(cells.type):
        return Numbers(_as_floats(cells))
    if decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        plain = cells if decimal == "." else pc.replace_substring(cells, ",", ".")
        with suppress(pa.ArrowInvalid):
            return Numbers(_as_floats(plain))
    # Few cells need tidying, and those are mostly alike.
    simple = pc.fill_null(pc.match_substring_regex(cells, rf"^-?\d+([{decimal}]\d+)?$"), True)
    values = _as_floats(pc.replace_substring(pc.if_else(simple, cells, None), ",", ".")).copy()
    odd = pc.invert(simple)
    encoded = pc.dictionary_encode(cells.filter(odd).combine_chunks())
    tidy = _tidy(encoded.dictionary)
    written = pc.struct_field(pc.extract_regex(tidy, rf"\d(?P<unit>{UNIT})"), 0)
    units = {unit.lstrip("km") for unit in pc.unique(written).drop_null().to_pylist()}
    tidy = _without_unit(tidy) if len(units) == 1 else tidy
    fits = pc.fill_null(_fits(tidy, decimal), True)
    tidy = pc.replace_substring(pc.if_else(fits, tidy, None), THOUSANDS[decimal], "")
    rows, which = np.flatnonzero(odd), np.asarray(encoded.indices)
    values[rows] = _as_floats(pc.replace_substring(tidy, ",", "."))[which]
    unit = None
    if len(units) == 1:  # each cell may have its own prefix
        prefixes = pc.utf8_slice_codeunits(written.fill_null(""), 0, 1).to_pylist()
        usual = next(filter(None, prefixes))
        values[rows] *= np.array([PREFIXES[one or usual] / PREFIXES[usual] for one in prefixes])[
            which
        ]
        unit = usual.removesuffix("w") + units.pop()
    misfits = np.zeros(len(values), bool)
    misfits[rows] = ~np.asarray(fits)[which]
    return Numbers(values, misfits, unit)


def misfit_message(label: str, cell: str) -> str:
    return (
        f"{label} holds {cell[:40]!r}, which is not a number like the others. "
        "Write plain numbers, and leave unknown values empty"
    )
