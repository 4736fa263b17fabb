"""A site's readings: one Parquet file per import, never changed once written.

Where imports overlap, the finer counts, and of equals the later. The others fill its gaps.
"""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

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
from wattshed.datasites.spans import Spans, coarseness, overlaid
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import write_whole

FORMAT = b"2"
TIMING = ("start_s", "duration_s")
RETIRED = "retired-"  # no longer the site's readings, but still those of an approved study


class About(BaseModel):
    interval_s: float
    shares: list[str]
    sources: list[str]  # a hash of each file that it was read from


def _content(part: Path) -> str:
    return part.stem.rpartition("-")[2]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[pq.ParquetFile, About]]:
    try:
        with pq.ParquetFile(path) as part:
            metadata = part.schema_arrow.metadata
            if metadata[b"wattshed"] != FORMAT:
                raise KeyError(path)
            yield part, About.model_validate_json(metadata[b"about"])
    except ValueError, KeyError, TypeError:
        raise InputError(
            f"{path} is damaged or from another version. "
            "Upgrade, or remove it and add that meter file again."
        ) from None


def _about(path: Path) -> About:
    with _opened(path) as (_, about):
        return about


def _read(path: Path, names: Sequence[str] | None) -> Readings:
    with _opened(path) as (part, about):
        wanted = [
            one for one in part.schema_arrow.names if names is None or one in (*TIMING, *names)
        ]
        table = part.read(wanted)
    columns = {name: table[name].to_numpy() for name in wanted}
    start_s, duration_s = (columns.pop(name) for name in TIMING)
    return Readings(start_s, duration_s, columns, shares=frozenset(about.shares))


def _repeats(new: Readings, old: Readings) -> bool:
    if old.shares != new.shares or not old.columns.keys() <= new.columns.keys():
        return False
    rows = np.searchsorted(new.start_s, old.start_s).clip(max=len(new.start_s) - 1)
    pairs = [(old.start_s, new.start_s), (old.duration_s, new.duration_s)]
    pairs += [(values, new.columns[column]) for column, values in old.columns.items()]
    return all(((was == now[rows]) | np.isnan(was)).all() for was, now in pairs)


class Store:
    def __init__(self, folder: Path, only: Sequence[str] | None = None) -> None:
        self.folder = folder
        self._only = only

    def _parts(self) -> list[Path]:
        if self._only is None:
            return sorted(self.folder.glob("[0-9]*.parquet"))
        by_content = {_content(part): part for part in self.folder.glob("[!.]*.parquet")}
        return [by_content[content] for content in self._only if content in by_content]

    def imports(self) -> list[str]:
        """A hash of each import, oldest first."""
        return [_content(part) for part in self._parts()]

    def as_of(self, imports: Sequence[str]) -> Store:
        """The store as it was when it held just these."""
        return Store(self.folder, imports)

    def sources(self) -> dict[str, set[str]]:
        """Of each import."""
        return {_content(part): set(_about(part).sources) for part in self._parts()}

    def add(self, readings: Readings, sources: Collection[str] = ()) -> str:
        timing = dict(zip(TIMING, (readings.start_s, readings.duration_s), strict=True))
        about = About(
            interval_s=readings.interval_s, shares=sorted(readings.shares), sources=sorted(sources)
        )
        metadata = {"wattshed": FORMAT, "about": about.model_dump_json()}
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
        return content

    def repeated_by(self, readings: Readings) -> set[str]:
        """The imports that hold nothing which these do not."""
        return {_content(part) for part in self._parts() if _repeats(readings, _read(part, None))}

    def drop(self, imports: Collection[str], *, approved: Collection[str]) -> None:
        """Also whatever a kill left half written, so no one may be adding meanwhile."""
        for part in self._parts():
            if _content(part) in imports:
                part.replace(part.with_name(f"{RETIRED}{_content(part)}.parquet"))
        for path in (*self.folder.glob(".*"), *self.folder.glob(f"{RETIRED}*")):
            if _content(path) not in approved:
                path.unlink()

    def readings(self, names: Sequence[str] | None, span: Span) -> Iterator[Readings]:
        """Each import, the one that counts most first. With no names, all its columns."""
        parts = sorted(self._parts(), key=lambda one: -coarseness(_about(one).interval_s))[::-1]
        return (_read(part, names).within(span) for part in parts)

    def merged(self) -> Readings | None:
        """Each moment once, at the finest interval that any import has for it."""
        imports = list(self.readings(None, ALL_TIME))[::-1]
        if len(imports) < 2:
            return next(iter(imports), None)
        names = dict.fromkeys(name for one in imports for name in one.columns)
        for one in imports if EXPORT in names else ():  # so that both come from the same import
            one.columns[EXPORT] = one.export_w
        columns = {
            name: overlaid([Spans.of(one, name) for one in imports if name in one.columns])
            for name in names
        }
        start_s, end_s, _ = columns[MAINS]
        values = {name: spans.on_rows(start_s, end_s) for name, spans in columns.items()}
        return Readings(start_s, (end_s - start_s).round(3), values)

    def layout(self) -> tuple[list[str], float] | None:
        """All column names, and the newest import's interval in seconds."""
        names, interval_s = set[str](), None
        for path in self._parts():
            with _opened(path) as (part, about):
                names, interval_s = names | set(part.schema_arrow.names), about.interval_s
        if interval_s is None:
            return None
        return [MAINS, *sorted(names - {*TIMING, MAINS, EXPORT})], interval_s

    def span_s(self, interval_s: float, within: Span = ALL_TIME) -> Span | None:
        spans = [part.span_s(interval_s) for part in self.readings([MAINS], within)]
        found = [span for span in spans if span]
        if not found:
            return None
        return min(first for first, _ in found), min(max(end for _, end in found), within[1])

    def on_grid(self, span: Span, interval_s: int, names: list[str]) -> pd.DataFrame:
        imports = self.readings([MAINS, *SUPPLIES, *names], span)
        return on_grid(imports, grid_edges_s(*span, interval_s), names)
