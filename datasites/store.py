"""A site's readings: one Parquet file per import, never changed once written.

Where imports overlap, the later one counts, and earlier ones fill its gaps.
"""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wattshed.datasites.readings import (
    ALL_TIME,
    MAINS,
    SUPPLIES,
    Readings,
    Span,
    grid_edges_s,
    on_grid,
)
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import write_whole

FORMAT = b"1"
TIMING = ("start_s", "duration_s")


def _content(part: Path) -> str:
    return part.stem.partition("-")[2]


class Store:
    def __init__(self, folder: Path, only: Sequence[str] | None = None) -> None:
        self.folder = folder
        self._only = only

    def _parts(self) -> list[Path]:
        parts = sorted(self.folder.glob("[0-9]*.parquet"))
        if self._only is None:
            return parts
        by_content = {_content(part): part for part in parts}
        return [by_content[content] for content in self._only if content in by_content]

    def imports(self) -> list[str]:
        """A hash of each import, oldest first."""
        return [_content(part) for part in self._parts()]

    def as_of(self, imports: Sequence[str]) -> "Store":
        """The store as it was when it held just these."""
        return Store(self.folder, imports)

    def add(self, readings: Readings) -> None:
        timing = dict(zip(TIMING, (readings.start_s, readings.duration_s), strict=True))
        metadata = {"wattshed": FORMAT, "interval_s": str(readings.interval_s)}
        buffer = pa.BufferOutputStream()
        table = pa.table(timing | readings.columns, metadata=metadata)
        pq.write_table(table, buffer, compression="zstd")
        data = buffer.getvalue().to_pybytes()
        content, parts = hashlib.sha256(data).hexdigest()[:16], self._parts()
        number = int(parts[-1].name[:8]) + 1 if parts else 1
        write_whole(self.folder / f"{number:08}-{content}.parquet", data)
        for part in parts:
            if _content(part) == content:
                part.unlink(missing_ok=True)

    def _open(self) -> Iterator[pq.ParquetFile]:
        """Newest first."""
        for path in reversed(self._parts()):
            try:
                with pq.ParquetFile(path) as part:
                    if part.schema_arrow.metadata[b"wattshed"] != FORMAT:
                        raise KeyError(path)
                    yield part
            except (pa.ArrowInvalid, KeyError, TypeError):
                raise InputError(
                    f"{path} is damaged or from a newer Wattshed. "
                    "Upgrade, or remove it and add that meter file again."
                ) from None

    def readings(self, names: Sequence[str], span: Span) -> Iterator[Readings]:
        """Each import, newest first."""
        for part in self._open():
            table = part.read(list({*TIMING, *names} & set(part.schema_arrow.names)))
            columns = {name: table[name].to_numpy() for name in table.column_names}
            yield Readings(columns.pop("start_s"), columns.pop("duration_s"), columns).within(span)

    def layout(self) -> tuple[list[str], float] | None:
        """All column names, and the newest import's interval in seconds."""
        schemas = [part.schema_arrow for part in self._open()]
        if not schemas:
            return None
        names = {name for schema in schemas for name in schema.names} - {*TIMING, MAINS}
        return [MAINS, *sorted(names)], float(schemas[0].metadata[b"interval_s"])

    def span_s(self, interval_s: int, within: Span = ALL_TIME) -> Span | None:
        spans = [part.span_s(interval_s) for part in self.readings([MAINS], within)]
        found = [span for span in spans if span]
        if not found:
            return None
        return min(first for first, _ in found), min(max(end for _, end in found), within[1])

    def on_grid(self, span: Span, interval_s: int, names: list[str]) -> pd.DataFrame:
        imports = self.readings([MAINS, *SUPPLIES, *names], span)
        return on_grid(imports, grid_edges_s(*span, interval_s), names)
