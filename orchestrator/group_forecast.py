"""`study forecast`: one day's total over all sites, from a masked sum of their own forecasts."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from wattshed.models.forecasting.group import GROUP_SIZE, PAST_DAYS, days_to_sum, group_total_w
from wattshed.models.forecasting.history import DAY, MAX_LEAD
from wattshed.orchestrator.engine import ATTEMPTS, Engine
from wattshed.orchestrator.questions import Question, Sites
from wattshed.orchestrator.study import Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record
from wattshed.protocol.messages import MAX_FORECASTS_OF_A_DAY, Kind
from wattshed.protocol.periods import midnight_s
from wattshed.protocol.sections import HOUR_S
from wattshed.protocol.tensors import Array, Tensors
from wattshed.protocol.times import timestamps
from wattshed.protocol.weather import require_weather

FOLDER = "forecasts"
WEATHER_DAYS = 53 * 7 + PAST_DAYS  # the longest view, from the earliest past day


class GroupForecast(Record):
    day: date
    timezone: str
    homes: int  # all that took the model and still approve
    homes_counted: int
    hours_s: list[float]
    mains_w: list[float]
    reach_w: list[float]  # of the 10% to 90% band, either way
    exports: bool  # whether any home lately has, so that the total may be below zero

    @property
    def table(self) -> pd.DataFrame:
        times = timestamps(np.array(self.hours_s))
        mean_w, reach_w = np.array(self.mains_w), np.array(self.reach_w)
        p10_w = np.maximum(mean_w - reach_w, -np.inf if self.exports else 0)
        columns = {"mains_w": mean_w, "p10_w": p10_w, "p90_w": mean_w + reach_w}
        counts = {"homes_counted": self.homes_counted, "homes": self.homes}
        return pd.DataFrame(columns | counts, times).round(1)


def latest_group_forecast(study: Study) -> GroupForecast | None:
    paths = sorted((study.folder / FOLDER).glob("[0-9]*.json"))
    return GroupForecast.load(paths[-1]) if paths else None


def _hours_s(day: date, zone: ZoneInfo) -> Array:
    return np.arange(midnight_s(day, zone), midnight_s(day + timedelta(1), zone), HOUR_S)


def _question(engine: Engine, kind: Kind, sites: Sites, tensors: Tensors) -> Question:
    engine.progress.forecast_steps += 1
    engine.save()
    day = int(tensors["hours_s"][0]) // (DAY * HOUR_S)
    return engine.question(kind, sites, tensors, number=engine.progress.forecast_steps, period=day)


def _too_few(day: date, homes: int, ready: dict[str, Tensors], count: int, zone: ZoneInfo) -> str:
    start = f"The group's forecast needs {GROUP_SIZE} homes, and {count} of {homes} can give"
    ends_s = sorted(float(one["read_until_s"]) for one in ready.values())
    if len(ends_s) < GROUP_SIZE:
        return (
            f"{start} {day}. Each must run `wattshed site serve`, have two days of readings, and "
            "have a live approval with --share-forecasts. See `wattshed study status`."
        )
    reached = datetime.fromtimestamp(ends_s[-GROUP_SIZE] + MAX_LEAD * HOUR_S, zone).date()
    return (
        f"{start} {day}, which ends over {MAX_LEAD} hours after the others' readings do. Ask "
        f"owners to add newer files, or give --day {reached - timedelta(1)} or earlier."
    )


def _require_group_plan(study: Study, engine: Engine) -> None:
    if "group_forecast" not in engine.plan.outputs:
        raise InputError(
            "Owners did not approve group forecasts in this study. Continue it with `study new "
            '--from`, with task = "forecast" and "group_forecast" in the outputs of its plan.'
        )
    if study.results() is None:
        raise InputError(f"{study.folder} has not finished. Run `wattshed study run` first.")


def _summed(
    engine: Engine, day: date, zone: ZoneInfo, weather: Tensors
) -> tuple[Tensors, int, int]:
    """The sum, the number of homes in it, and the number that it stands for."""
    # Only sites that have the model: a query would replace the one that waits for any other.
    homes = {n: at for n, at in engine.consenting().items() if n in engine.progress.finished}
    hours = {"hours_s": _hours_s(day, zone)}
    replies = dict(engine.exchange.answers([_question(engine, "readiness", homes, hours)]))
    ready = {label: answer for label, answer in replies.items() if isinstance(answer, dict)}
    expired = {label for label in replies.keys() - ready if replies[label] == "not_approved"}
    homes = {label: homes[label] for label in homes.keys() - expired}
    for _ in range(ATTEMPTS):
        group = sorted(label for label in ready if ready[label]["in_reach"])
        if len(group) < GROUP_SIZE:
            raise InputError(_too_few(day, len(homes), ready, len(group), zone))
        tensors = hours | weather
        days = days_to_sum(np.array([ready[label]["whole_days"] > 0 for label in group]))
        tensors["past_days"] = days.astype(float)
        sites = {label: homes[label] for label in group}
        total = engine.ask([_question(engine, "group_forecast", sites, tensors)])
        if total.sum:
            return total.sum, len(group), len(homes)
        if not total.answered and "already_answered" in total.refused.values():
            raise InputError(
                f"Sites answer for a day {MAX_FORECASTS_OF_A_DAY} times, and have done so for "
                f"{day}. The last forecast is in {engine.study.folder / FOLDER}."
            )
        ready = {label: ready[label] for label in total.answered}
    raise InputError(f"Homes dropped out of the sum {ATTEMPTS} times in a row. Try again later.")


def forecast_group(
    study: Study, day: date | None, zone: ZoneInfo, weather: tuple[Array, Array] | None = None
) -> GroupForecast:
    """By default for tomorrow. `weather` is moments and temperatures, which go to every site."""
    day = day or datetime.now(zone).date() + timedelta(days=1)
    if not 1970 < day.year < 2100:
        raise InputError(f"{day} is not a day that meters read. Check --day.")
    hours_s, outdoors = _hours_s(day, zone), {}
    if weather:
        require_weather(*weather, hours_s)
        near = np.abs(weather[0] - hours_s[0]) < WEATHER_DAYS * DAY * HOUR_S
        outdoors = {"weather_s": weather[0][near], "outdoor_c": weather[1][near]}
    with study.sole_runner():
        engine = Engine(study)
        _require_group_plan(study, engine)
        try:
            total, counted, homes = _summed(engine, day, zone, outdoors)
        finally:
            engine.save()
    mean_w, reach_w = group_total_w(total, counted, homes)
    forecast = GroupForecast(
        day=day,
        timezone=zone.key,
        homes=homes,
        homes_counted=counted,
        hours_s=hours_s.tolist(),
        mains_w=mean_w.tolist(),
        reach_w=reach_w.tolist(),
        exports=bool(total["exporters"]),
    )
    forecast.save(study.folder / FOLDER / f"{day}.json")
    return forecast
