"""A site's readings: one Parquet file per import, never changed once written.

Where imports overlap, the later one counts, and earlier ones fill its gaps.
"""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wattshed.datasites.readings import (
    ALL_TIME,
    EXPORT,
    MAINS,
    SUPPLIES,
    Readings,
    Span,
    grid_edges_s,
    on_grid,
)
from wattshed.datasites.spans import Spans, overlaid
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import write_whole

FORMAT = b"2"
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

    def add(self, readings: Readings, spare: Collection[str] | None = None) -> None:
        """Given the imports to `spare`, it drops any other that the new one repeats in full."""
        timing = dict(zip(TIMING, (readings.start_s, readings.duration_s), strict=True))
        metadata = {
            "wattshed": FORMAT,
            "interval_s": str(readings.interval_s),
            "only": readings.only,
        }
        buffer = pa.BufferOutputStream()
        table = pa.table(timing | readings.columns, metadata=metadata)
        pq.write_table(table, buffer, compression="zstd")
        data = buffer.getvalue().to_pybytes()
        content, parts = hashlib.sha256(data).hexdigest()[:16], self._parts()
        number = int(parts[-1].name[:8]) + 1 if parts else 1
        write_whole(self.folder / f"{number:08}-{content}.parquet", data)
        for part in parts:
            name = _content(part)
            if name == content or (
                spare is not None and name not in spare and self._repeats(readings, name)
            ):
                part.unlink(missing_ok=True)

    def _repeats(self, new: Readings, name: str) -> bool:
        old = next(self.as_of([name]).readings(None, ALL_TIME), None)
        if old is None or old.only != new.only or not old.columns.keys() <= new.columns.keys():
            return False
        rows = np.searchsorted(new.start_s, old.start_s).clip(max=len(new.start_s) - 1)
        pairs = [(old.start_s, new.start_s), (old.duration_s, new.duration_s)]
        pairs += [(values, new.columns[column]) for column, values in old.columns.items()]
        return all(((was == now[rows]) | np.isnan(was)).all() for was, now in pairs)

    def sweep(self) -> None:
        """Of what a kill left half written. No one may be adding meanwhile."""
        for path in self.folder.glob(".*"):
            path.unlink()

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
                    f"{path} is damaged or from another version. "
                    "Upgrade, or remove it and add that meter file again."
                ) from None

    def readings(self, names: Sequence[str] | None, span: Span) -> Iterator[Readings]:
        """Each import, newest first. With no names, all its columns."""
        for part in self._open():
            schema = part.schema_arrow
            wanted = [one for one in schema.names if names is None or one in (*TIMING, *names)]
            table = part.read(wanted)
            columns = {name: table[name].to_numpy() for name in wanted}
            timing, only = [columns.pop(name) for name in TIMING], schema.metadata[b"only"].decode()
            yield Readings(timing[0], timing[1], columns, only=only).within(span)

    def merged(self) -> Readings | None:
        """Each moment once, at the finest interval that any import has for it."""
        imports = list(self.readings(None, ALL_TIME))[::-1]
        if len(imports) < 2:
            return next(iter(imports), None)
        names = dict.fromkeys(name for one in imports for name in one.columns)
        for one in imports if EXPORT in names else ():  # so that both come from the same import
            mains_w = one.columns[MAINS]
            one.columns[EXPORT] = np.maximum(
                np.fmax(one.columns.get(EXPORT, 0), -mains_w), 0 * mains_w
            )
        columns = {
            name: overlaid([Spans.of(one, name) for one in imports if name in one.columns])
            for name in names
        }
        start_s, end_s, _ = columns[MAINS]
        values = {name: spans.on_rows(start_s, end_s) for name, spans in columns.items()}
        return Readings(start_s, (end_s - start_s).round(3), values)

    def layout(self) -> tuple[list[str], float] | None:
        """All column names, and the newest import's interval in seconds."""
        schemas = [part.schema_arrow for part in self._open()]
        if not schemas:
            return None
        names = {name for schema in schemas for name in schema.names} - {*TIMING, MAINS, EXPORT}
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
