"""Splitting a meter file or a site's readings with a model. No sub-meter is read."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from wattshed.datasites.estimates import OTHER, WHY_UNSPLIT, Estimates, estimates_of
from wattshed.datasites.hours import history_of_load
from wattshed.datasites.lacking import appliances_named, lacking_at
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.readers.answers import NO_ANSWERS, Answers
from wattshed.datasites.readings import (
    ALL_TIME,
    JITTER,
    MAINS,
    SUPPLIES,
    Readings,
    grid_edges_s,
    on_grid,
)
from wattshed.datasites.results import model_for
from wattshed.datasites.site import Site, is_site
from wattshed.datasites.zones import zone_named
from wattshed.models.curves import typical_week
from wattshed.models.disaggregation.disaggregator import Description, Disaggregator
from wattshed.models.disaggregation.starting import INTERVALS_S, starting_model
from wattshed.models.model_file import ModelFile, reading_model
from wattshed.protocol.errors import InputError
from wattshed.protocol.sections import HOUR_S

USUAL_SHARE = 0.9  # of the time read, which the starting model's interval must suit
CLOCK_SLACK_S = 30


def zone_of(source: Path, timezone: str | None) -> ZoneInfo:
    return Site(source).zone if is_site(source) else zone_named(timezone)


def _imports(source: Path, zone: ZoneInfo, answers: Answers) -> list[Readings]:
    if is_site(source):
        return list(Site(source).store.readings([MAINS, *SUPPLIES], ALL_TIME))
    return [read_meter_file(source, zone, answers)]


def _grid(source: Path, imports: Sequence[Readings], interval_s: int) -> pd.DataFrame:
    spans = {span: part for part in imports if (span := part.span_s(interval_s))}
    if not spans:
        raise InputError(
            f"{source} has no readings at {interval_s} s or finer, which this model needs. Use "
            "finer readings, a study with a longer interval_s, or the starting model."
        )
    # Steps that straddled a coarse meter's own, as in India or Adelaide, would blur them.
    longest = spans[max(spans, key=lambda span: span[1] - span[0])]
    past_s = np.median((longest.start_s + 30) // 60 * 60 % interval_s)
    offset_s = float(past_s) * (longest.interval_s == interval_s)
    first_s, end_s = min(first for first, _ in spans), max(end for _, end in spans)
    edges_s = grid_edges_s(first_s, end_s, interval_s, offset_s)
    return on_grid(imports, edges_s, list(SUPPLIES))


def _hours_read(imports: Sequence[Readings], longest_s: float = np.inf) -> float:
    """In rows no longer than this. Time that several imports cover counts once."""
    first_s = min((part.start_s[0] for part in imports), default=0)
    last_s = max((part.start_s[-1] for part in imports), default=0)
    by_hour_s = np.zeros(int((last_s - first_s) // HOUR_S) + 1)
    for part in imports:
        read_s = part.duration_s * (
            np.isfinite(part.columns[MAINS]) & (part.duration_s <= longest_s)
        )
        hours = ((part.start_s - first_s) // HOUR_S).astype(int)
        by_hour_s = np.maximum(by_hour_s, np.bincount(hours, read_s, len(by_hour_s)))
    return float(by_hour_s.sum() / HOUR_S)


def _interval_for(source: Path, imports: Sequence[Readings]) -> int:
    """The finest of the starting model's intervals that the readings can fill."""
    if not (hours := _hours_read(imports)):
        raise InputError(f"{source} has no readings. Add some with `wattshed site add`.")
    for interval_s in INTERVALS_S:
        if _hours_read(imports, interval_s + CLOCK_SLACK_S) >= USUAL_SHARE * hours:
            return interval_s
    raise InputError(
        f"{source} has readings more than an hour apart, which show no appliance. "
        "Export them by the hour or finer."
    )


def _interval_of(path: Path) -> int:
    with reading_model(path):
        first = ModelFile.load(path, "disaggregate").models[0]
        return Description.model_validate(first.description).interval_s


def _suits(path: Path, imports: Sequence[Readings]) -> bool:
    """A site's own model does, unless much of what could be split is too coarse for it."""
    usable_hours = _hours_read(imports, _interval_of(path) * JITTER)
    return usable_hours >= USUAL_SHARE * _hours_read(imports, INTERVALS_S[-1] + CLOCK_SLACK_S)


def _matched_model(
    path: Path, source: Path, imports: Sequence[Readings], zone: ZoneInfo
) -> tuple[Disaggregator, pd.DataFrame]:
    file, interval_s = ModelFile.load(path, "disaggregate"), _interval_of(path)
    grid = _grid(source, imports, interval_s)
    stored = file.matching(lambda: typical_week(history_of_load(grid, zone)))
    with reading_model(path):
        return Disaggregator.from_stored(stored), grid


def split_of(
    source: Path,
    model: Path | None = None,
    timezone: str | None = None,
    answers: Answers = NO_ANSWERS,
    interval_s: int | None = None,
) -> Estimates:
    """Before anything is ticked off."""
    path, zone = model_for(source, model, "disaggregate"), zone_of(source, timezone)
    imports = _imports(source, zone, answers)
    if interval_s and (path or interval_s not in INTERVALS_S):
        raise InputError(
            f"--interval takes one of {', '.join(map(str, INTERVALS_S))}, and only for the "
            "starting model. A study's model has its plan's interval."
        )
    if path and (model or _suits(path, imports)):
        disaggregator, grid = _matched_model(path, source, imports, zone)
    else:
        interval_s = interval_s or _interval_for(source, imports)
        disaggregator, grid = starting_model(interval_s), _grid(source, imports, interval_s)
    estimates = estimates_of(grid, disaggregator)
    if estimates.table[OTHER].isna().all():
        raise InputError(f"No step of {source} can be split: {WHY_UNSPLIT}")
    used_hours = _hours_read(imports, estimates.interval_s * JITTER)
    estimates.findings.coarser_hours = _hours_read(imports) - used_hours
    return estimates


def disaggregate(
    source: Path,
    model: Path | None = None,
    timezone: str | None = None,
    *,
    answers: Answers = NO_ANSWERS,
    without: Iterable[str] = (),
    interval_s: int | None = None,
) -> Estimates:
    """With no `model`, a site uses its own, and otherwise the starting model serves."""
    estimates = split_of(source, model, timezone, answers, interval_s)
    lacking = appliances_named(without, estimates.findings.variants)
    return estimates.without(lacking | (lacking_at(Site(source)) if is_site(source) else set()))
