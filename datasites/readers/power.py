"""A channel as power over spans of time, whatever its unit and however it was sampled."""

from functools import cached_property

import numpy as np

from wattshed.datasites.readers.answers import Answers
from wattshed.datasites.readers.channels import Channel
from wattshed.datasites.readers.limits import Scant, Unreadable, without_absurd
from wattshed.datasites.readers.meaning import Role
from wattshed.datasites.readers.on_change import held, reports_on_change
from wattshed.datasites.readers.registers import HOME_W, Verdict, judged, register_spans
from wattshed.datasites.readings import (
    CONDITIONS,
    EXPORT,
    MAINS,
    STEADY_RUN,
    SUPPLIES,
    Notes,
    durations_s,
    moment,
)
from wattshed.datasites.spans import Spans
from wattshed.protocol.sections import DAY_S, HOUR_S
from wattshed.protocol.tensors import Array

WATTS = {"W": 1.0, "kW": 1e3, "MW": 1e6}
JOULES = {f"{unit}h": watts * HOUR_S for unit, watts in WATTS.items()}
MOST_KW = 30  # a home's power above this is in watts
NO_READING_CODES = (-999, -9999, -99_999, -999_999, 65_535, 99_999, 999_999)
GIVE_ZONE = "Give the file's zone with --timezone"


def _without_codes(values: Array) -> Array:
    """Loggers write such numbers for "no reading"."""
    coded = (values == -999) | (values <= -9999) | (values >= 65_535)
    coded[coded] = np.isin(values[coded], NO_READING_CODES)
    if not coded.any() or coded.all():
        return values
    others = values[~coded]
    below = np.nanmin(others, initial=0) >= 0 or np.nanmin(others) > values[coded].max() / 10
    far = np.where(values < 0, below, values > 10 * np.nanmax(others, initial=0))
    return np.where(coded & far, np.inf, values)


def _is_clocks_going_back(repeats_s: Array) -> bool:
    """Whether these look like the one night hour that a summer time repeats."""
    first = moment(repeats_s[0])
    in_season = first.month in (4, 10, 11) and first.weekday() == 6 and 1 <= first.hour <= 3
    return in_season and np.ptp(repeats_s) <= HOUR_S


class Measure:
    """One channel in time order, each moment once."""

    def __init__(self, channel: Channel, answers: Answers, notes: Notes, column: str) -> None:
        self._column = column
        if channel.fault:
            raise Unreadable(channel.fault)
        self.channel, self._answers, self._notes = channel, answers, notes
        self._label, timing = channel.label, channel.timing
        if timing.skipped and np.nansum(
            np.abs(np.nan_to_num(channel.values[np.isnan(timing.times_s)]))
        ):
            raise Unreadable(
                f"{timing.skipped} does not exist in {timing.zone}, as the clocks went forward. "
                f"{GIVE_ZONE}, such as --timezone UTC"
            )
        self.times_s, self.values = timing.times_s[timing.order], channel.values[timing.order]
        self.ends_s = None if timing.ends_s is None else timing.ends_s[timing.order]
        if not np.isfinite(self.values).all():
            self.values = np.where(np.isfinite(self.values), self.values, np.nan)
        self._drop_repeats()

    def _drop_repeats(self) -> None:
        repeats = np.flatnonzero(np.diff(self.times_s) == 0)
        if not len(repeats):
            return
        # Among rows for one time the unknown go first, so that the last row stands for all.
        order = np.lexsort((np.isfinite(self.values), self.times_s))
        values, zone = self.values[order], self.channel.timing.zone
        clash = np.isfinite(values[repeats]) & ~np.isclose(values[repeats], values[repeats + 1])
        if zone and not self._answers.timezone and _is_clocks_going_back(self.times_s[repeats]):
            raise Unreadable(
                f"the hour at {moment(self.times_s[repeats[0]]).astimezone(zone):%F %R} comes "
                f"twice, as when clocks go back, and in {zone} they do not. {GIVE_ZONE}"
            )
        if clash.any() and not self.channel.is_state:
            when = moment(self.times_s[repeats[clash.argmax()]]).isoformat()
            raise Unreadable(
                f"two rows give different {self._label} for {when}. "
                "Keep one meter to a table, and check the seconds of its times and --timezone"
            )
        self._notes.repair(f"{len(repeats):,} repeated rows are counted once")
        kept = np.delete(order, repeats)
        self.times_s, self.values = self.times_s[kept], self.values[kept]
        self.ends_s = None if self.ends_s is None else self.ends_s[kept]

    @cached_property
    def _known(self) -> tuple[Array, Array]:
        known = np.isfinite(self.values)
        return (
            (self.times_s, self.values)
            if known.all()
            else (self.times_s[known], self.values[known])
        )

    def _state_unit(self) -> str | None:
        """Home Assistant leaves units out, but a thousandfold error shows in a home's readings."""
        (times_s, values), meaning = self._known, self.channel.meaning
        if meaning.is_power:
            in_kw = (
                np.abs(values).max() < MOST_KW
                and self._column in (MAINS, EXPORT, *SUPPLIES)
                and (values % 1).any()
            )
            return "kW" if in_kw else "W"
        steps = np.diff(values)
        if not len(steps) or (steps < 0).sum() > max(1, (steps > 0).sum() / 4):
            return "kWh" if meaning.is_power is False else None
        rises = np.sort(steps[steps > 0])
        gathered = rises[: max(1, len(rises) * 4 // 5)].sum()  # the largest may be glitches
        return "Wh" if gathered * JOULES["kWh"] / np.ptp(times_s) > HOME_W[1] / 2 else "kWh"

    @cached_property
    def unit(self) -> str:
        channel, given = self.channel, self._answers.unit
        if channel.unit and given not in (None, channel.unit):
            self._notes.assume(
                f"--unit does not apply to {self._label}, which is in {channel.unit}"
            )
        if unit := "W" if channel.column else channel.unit or given:
            return unit
        if channel.is_state and (unit := self._state_unit()):
            self._notes.assume(
                f"{self._label} names no unit, so by its values it is read as {unit}"
            )
            return unit
        raise Scant(f"{self._label} names no unit. Give it with --unit, as W, kW, Wh or kWh")

    @cached_property
    def verdict(self) -> Verdict | None:
        """On whether its energy is a register. None for power."""
        channel, (times_s, values) = self.channel, self._known
        if self.unit not in JOULES:
            return None
        for said in (self._answers.is_register, channel.is_register):
            if said is not None:
                return Verdict(said)
        meaning, steps = channel.meaning, np.diff(values)
        if channel.is_state or not len(values):  # but for a sensor of each hour's use
            return Verdict(
                len(steps) < STEADY_RUN or 0.6 * int((steps > 0).sum()) + 1 > int((steps < 0).sum())
            )
        fine = len(values) > 1 and np.median(np.diff(times_s)) < DAY_S / 2
        return judged(
            times_s,
            values * JOULES[self.unit],
            named=meaning.is_register or bool(meaning.restarts and fine),
            of_use=self.ends_s is not None or meaning.role == Role.USE,
        )

    def is_register(self, others_are: bool | None) -> bool:
        if self.verdict is None:
            return False
        return (
            self.verdict.is_register if self.verdict.is_sure or others_are is None else others_are
        )

    def spans(self, *, as_register: bool, until_s: float) -> Spans:
        """`until_s` is the file's last time."""
        timing = self.channel.timing
        holds = self.channel.is_state and until_s > self.times_s.min(initial=np.inf)
        if len(self.times_s) < 2 - (self.ends_s is not None or timing.among_s is not None or holds):
            raise Scant(f"{self._label} has fewer than two readings. Export a longer period")
        if as_register:
            spans = self._differenced(until_s)
        elif self.unit in WATTS and self._reports_on_change():
            self._notes.assume(
                f"{self._label} reports on change, so each value holds until the next"
            )
            watts = self.values * WATTS[self.unit]
            spans = held(self.times_s, watts, until_s, is_mains=self._column == MAINS)
        else:
            spans = self._by_interval()
        if (
            self.verdict == Verdict(False, is_sure=False)
            and not as_register
            and np.ptp(self._known[1])
        ):
            self._notes.assume(f"{self._label} keeps rising, but is read as use in each interval")
        return spans._replace(values=without_absurd(self._label, spans.values, self._notes))

    def _differenced(self, until_s: float) -> Spans:
        times_s, values = self._known
        if self.ends_s is not None:
            times_s = self._ends_s()[np.isfinite(self.values)]
        if (
            self.channel.is_state
            and until_s > times_s[-1]
            and np.isfinite(self.values[-1])
            and (len(values) < 2 or self.channel.meaning.part)
        ):
            times_s, values = np.append(times_s, until_s), np.append(values, values[-1])
        if len(values) < 2:
            raise Scant(f"{self._label} has fewer than two readings. Export a longer period")
        if not (self.channel.is_register or self._answers.is_register):
            self._notes.assume(f"{self._label} is read as a running register")
        return register_spans(
            self._label,
            times_s,
            values * JOULES[self.unit],
            restarts=self.channel.meaning.restarts,
            notes=self._notes,
        )

    def _ends_s(self) -> Array:
        end_s = np.minimum(np.asarray(self.ends_s), np.append(self.times_s[1:], np.inf))
        if not (later := end_s > self.times_s).all():
            when = moment(self.times_s[later.argmin()]).isoformat()
            raise Unreadable(f"the row for {when} does not end after it starts. Mend it")
        return np.asarray(end_s)

    def _by_interval(self) -> Spans:
        start_s, timing = self.times_s, self.channel.timing
        if timing.guess:
            self._notes.assume(timing.guess)
        if self.ends_s is not None:
            end_s = self._ends_s()
        else:
            among_s = start_s if timing.among_s is None else timing.among_s
            own = slice(None) if timing.among_s is None else np.searchsorted(among_s, start_s)
            if timing.are_ends:
                start_s, end_s = start_s - durations_s(-among_s[::-1])[::-1][own], start_s
            else:
                end_s = np.minimum(
                    start_s + durations_s(among_s)[own], np.append(start_s[1:], np.inf)
                )
        values = self.values if self.channel.column else _without_codes(self.values)
        if self.unit in WATTS:
            return Spans(start_s, end_s, values if self.unit == "W" else values * WATTS[self.unit])
        return Spans(start_s, end_s, values * JOULES[self.unit] / (end_s - start_s))

    def _reports_on_change(self) -> bool:
        timed = self.ends_s is not None or self.channel.timing.among_s is not None
        if timed or self.channel.column in CONDITIONS:
            return False
        return self.channel.is_state or reports_on_change(self.times_s, self.values)
