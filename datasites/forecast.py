"""Forecasting a meter file or a site's readings, ahead or as a backtest."""

import logging
from collections.abc import Callable
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from wattshed.datasites.hours import Hours, hours_of, stored_hours
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.readers.answers import NO_ANSWERS, Answers
from wattshed.datasites.readers.weather import read_weather
from wattshed.datasites.readings import ALL_TIME, MAINS
from wattshed.datasites.results import model_for
from wattshed.datasites.site import Site, is_site
from wattshed.datasites.zones import zone_named
from wattshed.models.curves import typical_week
from wattshed.models.forecasting.forecaster import Description, Forecaster
from wattshed.models.forecasting.history import DAY, MAX_LEAD, MIN_KNOWN_HOURS, History
from wattshed.models.forecasting.networks import STARTING_MODEL
from wattshed.models.model_file import ModelFile, reading_model
from wattshed.protocol.errors import InputError
from wattshed.protocol.periods import midnight_s
from wattshed.protocol.sections import HOUR_S
from wattshed.protocol.tensors import Array
from wattshed.protocol.times import local_time, timestamps
from wattshed.protocol.weather import require_weather

COLUMNS = (MAINS, "p10_w", "p90_w")

log = logging.getLogger(__name__)


def forecaster_for(path: Path, history: History) -> Forecaster:
    """Of a study with clusters, the one that this history is most like."""
    stored = ModelFile.load(path, "forecast").matching(lambda: typical_week(history))
    with reading_model(path):
        return Forecaster.from_stored(stored)


def _country(path: Path, given: str | None) -> str | None:
    if given is None:
        with reading_model(path):
            first = ModelFile.load(path, "forecast").models[0]
            given = Description.model_validate(first.description).country
    if given is None:
        return None
    from wattshed.protocol.holidays import known_country

    try:
        return known_country(given)
    except ValueError as cause:
        raise InputError(f"--country {cause}.") from None


def _read_hours(source: Path, zone: ZoneInfo, country: str | None, answers: Answers) -> Hours:
    if is_site(source):
        hours = stored_hours(Site(source).store, ALL_TIME, zone, country)
    else:
        readings = read_meter_file(source, zone, answers)
        span = readings.span_s(HOUR_S)
        hours = hours_of([readings], span, zone, country) if span else None
    if hours is None:
        raise InputError(f"{source} has no hourly or finer readings. A forecast needs those.")
    return hours


def _backtest_times_s(hours: Hours, start: str, source: Path) -> Array:
    try:
        time = datetime.fromisoformat(start.strip().upper())
    except ValueError:
        raise InputError(
            f"--backtest-from cannot read {start[:40]!r}. Write 2025-03-31, or 2025-03-31T18:00Z."
        ) from None
    start_s = time.replace(tzinfo=time.tzinfo or hours.zone).timestamp()
    if not hours.times_s[0] <= start_s <= hours.end_s - HOUR_S:
        first, end = (local_time(time_s, hours.zone) for time_s in (hours.times_s[0], hours.end_s))
        raise InputError(
            f"{source} runs from {first} to {end}. Give --backtest-from a time inside."
        )
    return hours.times_s[(hours.times_s >= start_s) & (hours.times_s < hours.end_s)]


def _require_history(
    forecaster: Forecaster, history: History, origins: Array, where: Callable[[int], str]
) -> None:
    view_hours = forecaster.network.view_hours
    if not (usable := forecaster.can_start_at(history, origins)).all():
        place = int(usable.argmin())
        raise InputError(
            f"A forecast needs {MIN_KNOWN_HOURS} hours of readings within the {view_hours // DAY} "
            f"days before it, and {where(place)} has "
            f"{history.known_before(origins, view_hours)[place]}. Add readings, or start later."
        )


def _require_variation(history: History, source: Path) -> None:
    read_w = history.demand_w[np.isfinite(history.demand_w)]
    if read_w.min() == read_w.max():
        raise InputError(
            f"Every hour in {source} reads {read_w[0]:g} W, so there is nothing to forecast. "
            "Check that the meter works, and that the right column was exported."
        )


def forecast(
    source: Path,
    model: Path | None = None,
    *,
    hours: int | None = None,
    weather: Path | None = None,
    backtest_from: str | None = None,
    country: str | None = None,
    timezone: str | None = None,
    answers: Answers = NO_ANSWERS,
) -> pd.DataFrame:
    """The next `hours` after the readings. A backtest forecasts anew every `hours` instead."""
    path = model_for(source, model, "forecast") or STARTING_MODEL
    zone = Site(source).zone if is_site(source) and not timezone else zone_named(timezone)
    read = _read_hours(source, zone, _country(path, country), answers)
    if backtest_from is None:
        step = hours or DAY
        times_s = read.end_s + HOUR_S * np.arange(step)
    else:
        step, times_s = hours or 1, _backtest_times_s(read, backtest_from, source)
    history = read.history
    if weather:
        weather_s, outdoor_c = read_weather(weather, zone)
        require_weather(weather_s, outdoor_c, times_s)
        history = read.with_weather(weather_s, outdoor_c)
    positions = read.positions(times_s)
    origins = positions[::step]
    forecaster = forecaster_for(path, history.until(origins[0]))
    _require_history(
        forecaster, history, origins, lambda n: f"{source} at {local_time(times_s[n * step], zone)}"
    )
    _require_variation(history, source)
    rows = np.arange(len(times_s)) // step
    leads = np.maximum(positions - origins[rows], 0)
    leads[leads >= MAX_LEAD] -= DAY  # the hour that clocks skip in spring can push the last one out
    if (tuned := forecaster.description.tuned_until) and history.dates(origins[0]) <= tuned:
        log.warning("This model was fine-tuned on its site's days to %s, so it knows those.", tuned)
    found = forecaster.forecast(history, origins, leads.max() + 1)
    times = timestamps(times_s)
    return pd.DataFrame(np.array(found)[:, rows, leads].T, times, COLUMNS).round(1) + 0.0


def next_day(site: Site) -> tuple[date, pd.Series[float], pd.DataFrame]:
    """Tomorrow or, if the readings are too old for that, the first whole day after them.

    Also the mains by the hour, and the forecast from its end until that day's.
    """
    read = _read_hours(site.folder, site.zone, None, NO_ANSWERS)

    def hours_through(day: date) -> int:
        return int(midnight_s(day + timedelta(1), site.zone) - read.end_s) // HOUR_S

    day = datetime.now(site.zone).date() + timedelta(1)
    if not DAY - 1 <= hours_through(day) <= MAX_LEAD:
        day = datetime.fromtimestamp(read.end_s - 1, site.zone).date() + timedelta(1)
    mains_w = read.table[MAINS][read.times_s < read.end_s]
    return day, mains_w, forecast(site.folder, hours=hours_through(day))
