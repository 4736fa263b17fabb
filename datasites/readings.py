"""Readings as a meter gave them, and the same readings on a regular grid."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from wattshed.models.energy import mean_power_w
from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import AnyPlan, ForecastPlan
from wattshed.protocol.tensors import Array, Tensors
from wattshed.protocol.times import timestamps

MAINS = "mains_w"
EXPORT = "export_w"  # kept where the net would hide an interval's flow both ways
SUPPLIES = ("solar_w", "battery_w")
TEMPERATURE = "temperature_c"
CONDITIONS = (TEMPERATURE, "humidity_pct", "holiday")
LOAD = "load"  # mains plus supplies; it has no unit suffix, so no appliance can take its name

JOULES_PER_KWH = 3.6e6
MAX_GRID_STEPS = 20_000_000
JITTER = 1.5  # a step this much longer than its neighbours is still the same interval
STEADY_RUN = 6  # this many equal steps in a row are an interval, not a string of gaps
ROUND_INTERVALS_S = (10, 60, 300, 900, 1800, 3600, 86_400)
MIN_COVERAGE = 0.5

Span = tuple[float, float]  # from and until, in seconds since 1970
ALL_TIME = -float("inf"), float("inf")


def times_s_of(table: pd.DataFrame) -> Array:
    times = pd.DatetimeIndex(table.index).tz_convert(None).to_numpy()
    return np.asarray(times.astype("M8[s]").astype(np.float64))


def local_dates(table: pd.DataFrame, zone: ZoneInfo) -> Array:
    local = pd.DatetimeIndex(table.index).tz_convert(zone).tz_localize(None)
    return np.asarray(local.to_numpy().astype("M8[D]"))


def columns_read(plan: AnyPlan) -> list[str]:
    if isinstance(plan, ForecastPlan):
        return [MAINS, *CONDITIONS]
    return [MAINS, *SUPPLIES, *plan.data.appliance_columns]


def moment(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


@dataclass
class Notes:
    """What the owner should know about how a file was read. None of it is stored."""

    assumed: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def assume(self, *notes: str) -> None:
        self.assumed[:] = dict.fromkeys([*self.assumed, *notes])

    def repair(self, *notes: str) -> None:
        self.repaired[:] = dict.fromkeys([*self.repaired, *notes])

    def leave_out(self, *notes: str) -> None:
        self.left_out[:] = dict.fromkeys([*self.left_out, *notes])

    def extend(self, other: Notes) -> None:
        self.assume(*other.assumed)
        self.repair(*other.repaired)
        self.leave_out(*other.left_out)


@dataclass(frozen=True)
class Readings:
    """Rows in time order. Each holds for its own duration; NaN and time between rows are gaps."""

    start_s: Array
    duration_s: Array
    columns: dict[str, Array]
    notes: Notes = field(default_factory=Notes)
    shares: frozenset[str] = frozenset()  # the phases or tariff registers that make the mains

    @cached_property
    def interval_s(self) -> float:
        """As the meter is set: not a multiple that missed rows make, nor a little off by jitter."""
        short_s, usual_s = np.quantile(self.duration_s, [0.25, 0.5], method="lower")
        usual_s = short_s if short_s and usual_s % short_s == 0 else usual_s
        round_s = (one for one in ROUND_INTERVALS_S if abs(usual_s - one) < one / 50)
        return round(float(next(round_s, usual_s)), 3)

    @property
    def end_s(self) -> Array:
        return np.asarray(self.start_s + self.duration_s)

    @property
    def export_w(self) -> Array:
        """Known wherever the mains is."""
        return np.asarray(np.maximum(np.fmax(self.columns.get(EXPORT, 0), 0), -self.columns[MAINS]))

    def fine_enough(self, interval_s: float) -> Array:
        """Rows that can be brought to this interval without inventing detail."""
        return np.asarray(self.duration_s <= interval_s * JITTER)

    def within(self, span: Span) -> Readings:
        rows = slice(*np.searchsorted(self.start_s, span))
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Readings(self.start_s[rows], self.duration_s[rows], columns, shares=self.shares)

    def hidden_from(self, time_s: float, *, but: str) -> Readings:
        """With gaps in all columns but one, from this time on."""
        columns = {
            name: values if name == but else np.where(self.start_s < time_s, values, np.nan)
            for name, values in self.columns.items()
        }
        return Readings(self.start_s, self.duration_s, columns)

    def span_s(self, interval_s: float) -> Span | None:
        """The extent of the mains readings that are fine enough for this interval."""
        rows = self.fine_enough(interval_s) & np.isfinite(self.columns[MAINS])
        return (self.start_s[rows][0], self.end_s[rows][-1]) if rows.any() else None


def durations_s(start_s: Array) -> Array:
    """How long each row holds: until the next, unless that is well past the local interval."""
    steps_s = np.round(np.diff(start_s), 3)
    if not np.ptp(steps_s):
        return np.full(len(start_s), steps_s[0])
    run = np.cumsum(np.diff(steps_s, prepend=0) != 0)
    at_an_end = (run == run[0]) | (run == run[-1])
    steady = np.bincount(run)[run] >= np.where(at_an_end, STEADY_RUN // 2, STEADY_RUN)
    usual_s = np.quantile(steps_s, 0.5, method="lower")
    local_s = (
        pd.Series(np.where(steady, steps_s, np.nan)).ffill().bfill().fillna(usual_s).to_numpy()
    )
    return np.append(np.where(steps_s <= local_s * JITTER, steps_s, local_s), local_s[-1])


def grid_edges_s(first_s: float, end_s: float, interval_s: float, offset_s: float = 0) -> Array:
    first = np.floor((first_s - offset_s) / interval_s)
    end = max(np.ceil((end_s - offset_s) / interval_s), first + 1)
    if end - first > MAX_GRID_STEPS:
        raise InputError(
            f"The readings from {moment(first_s):%Y-%m-%d} to {moment(end_s):%Y-%m-%d} make over "
            f"{MAX_GRID_STEPS:,} steps of {interval_s:g} s. Use a shorter span of days."
        )
    return np.asarray(np.arange(first, end + 1) * interval_s + offset_s)


def resample(start_s: Array, end_s: Array, values: Array, edges_s: Array) -> Array:
    """The mean over the known part of each step, or NaN where less than half is known."""
    known = np.isfinite(values) & (end_s > edges_s[0]) & (start_s < edges_s[-1])
    start_s, end_s = start_s[known], end_s[known]
    steps = (start_s - edges_s[0]) / (step_s := edges_s[1] - edges_s[0])
    one_step_each = (end_s - start_s == step_s).all() and (steps == np.floor(steps)).all()
    if one_step_each and (np.diff(edges_s) == step_s).all():
        on_steps = np.full(len(edges_s) - 1, np.nan)
        on_steps[steps.astype(int)] = values[known]
        return np.round(on_steps, 3)
    coverage = mean_power_w(start_s, end_s, np.ones(len(start_s)), edges_s)
    total = mean_power_w(start_s, end_s, values[known], edges_s)
    return np.round(total / np.where(coverage >= MIN_COVERAGE - 1e-6, coverage, np.nan), 3)


def columns_on_grid(imports: Iterable[Readings], edges_s: Array, names: list[str]) -> Tensors:
    """The mains, the load and the named columns. Each import fills the gaps of those before it."""
    columns = {name: np.full(len(edges_s) - 1, np.nan) for name in (MAINS, *names)}
    supply_metered: dict[str, Array] = {}
    for readings in imports:
        fine = readings.fine_enough(edges_s[1] - edges_s[0])
        start_s, end_s = readings.start_s[fine], readings.end_s[fine]
        found = {
            name: resample(start_s, end_s, readings.columns[name][fine], edges_s)
            for name in (MAINS, *SUPPLIES, *names)
            if name in readings.columns
            and (name not in SUPPLIES or np.isfinite(readings.columns[name]).any())
        }
        for name, values in found.items():
            known = columns.get(name, values)
            columns[name] = np.where(np.isnan(known), values, known)
            if name in SUPPLIES:
                metered = np.isfinite(found[MAINS]) | np.isfinite(values)
                supply_metered[name] = supply_metered.get(name, False) | metered
    # An empty solar cell is unknown. A time that no file with solar covers had no solar meter.
    supplies_w = [np.where(metered, columns[name], 0) for name, metered in supply_metered.items()]
    columns[LOAD] = sum(supplies_w, columns[MAINS])
    return {name: columns[name] for name in (MAINS, LOAD, *names)}


def on_grid(imports: Iterable[Readings], edges_s: Array, names: list[str]) -> pd.DataFrame:
    times = timestamps(edges_s[:-1].astype(np.int64))
    return pd.DataFrame(columns_on_grid(imports, edges_s, names), times)
