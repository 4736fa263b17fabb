"""What every reader refuses or repairs, whatever the format."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from wattshed.models.answers import LAST_TIME_S
from wattshed.protocol.errors import InputError
from wattshed.protocol.tensors import Array

MAX_FILE_BYTES = 2**30
MAX_COLUMNS = 64
MAX_SPAN_YEARS = 30
MAX_POWER_W = 1e8
GZIP_MAGIC = b"\x1f\x8b"


def file_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzipped."""
    too_large = InputError(f"{path} holds over 1 GB. Split it by date, and add each part.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise too_large
    data = path.read_bytes()
    if not data.startswith(GZIP_MAGIC):
        return data
    try:
        with gzip.open(path) as packed:
            # Seeking unpacks without keeping, so a bomb costs no memory.
            if packed.seek(MAX_FILE_BYTES + 1) > MAX_FILE_BYTES:
                raise too_large
        return gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is a damaged or cut-off gzip file. Download it again.") from None


def check_span(start_s: Array, source: Path) -> None:
    """Takes sorted times."""
    if len(start_s) < 2:
        raise InputError(f"{source} has fewer than two readings. Export a longer period.")
    if not 0 <= start_s[0] <= start_s[-1] < LAST_TIME_S:
        raise InputError(
            f"{source} has a time before 1970 or after 2099. "
            "Mend or remove the row with the wrong date."
        )
    if start_s[-1] - start_s[0] > MAX_SPAN_YEARS * 365.25 * 86_400:
        first, last = start_s[[0, -1]].astype(np.int64).astype("datetime64[s]")
        raise InputError(
            f"{source} runs from {first} to {last}, over {MAX_SPAN_YEARS} years. "
            "Mend or remove the row with the wrong date."
        )


def without_absurd(name: str, values: Array, problems: list[str]) -> Array:
    absurd = np.abs(values) > MAX_POWER_W
    if absurd.any():
        problems.append(f"{name}: {absurd.sum():,} impossible values are treated as gaps")
    return np.where(absurd, np.nan, values)
