"""Running registers: telling them from energy per interval, and differencing them safely."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from wattshed.datasites.readings import JOULES_PER_KWH, Notes, moment
from wattshed.datasites.spans import Spans
from wattshed.protocol.sections import DAY_S, HOUR_S
from wattshed.protocol.tensors import Array

HOME_W = 20.0, 20_000.0  # the mean draw of any home
TYPICAL_W = 600.0
LEAP_W = 50_000.0  # past this, and far past the meter's usual, a step is not use
LEAP_TIMES_USUAL = 50
LEAP_J = 5 * JOULES_PER_KWH
TELLING_RISES = 12  # energy per interval hardly ever rises this often without falling
LOW_STRETCHES = 4  # that one glitch may take
ROUNDING_ROWS = 3


class Verdict(NamedTuple):
    is_register: bool
    is_sure: bool = True  # if not, it is like the file's other energy


def judged(times_s: Array, joules: Array, *, named: bool, of_use: bool) -> Verdict:
    """Takes known values.

    `named` says that its name calls it a register, and `of_use` that it speaks of use in intervals.
    """
    steps = np.diff(joules)
    step_s = np.median(np.diff(times_s)) if len(steps) else np.inf
    level = np.quantile(np.abs(joules), 0.75)
    too_large = level / step_s > HOME_W[1]
    if not steps.any():
        return Verdict(bool(named or level / step_s > 10 * HOME_W[1]), is_sure=False)
    if too_large and level > 200 * np.quantile(np.abs(steps[steps != 0]), 0.5, method="lower"):
        return Verdict(True)  # too smooth for use, even if it runs backwards
    drops = int(((steps < 0) & (joules[1:] < joules[:-1] / 2)).sum())
    rises, dips = steps[steps > 0], int((steps < 0).sum()) - drops
    if len(rises) < max(1, drops if named or too_large else 3 * drops):
        return Verdict(False)
    if dips > max(named, len(rises) / 8):
        return Verdict(False)
    if named or too_large:
        return Verdict(True)
    if not drops and np.ptp(rises) > np.median(rises) / 4:  # no straight line
        if len(rises) >= TELLING_RISES:
            return Verdict(True)
        if len(rises) >= (TELLING_RISES if joules[0] else 4) // (1 if of_use else 2):
            return Verdict(True, is_sure=False)
    # It is whichever is more like a home.
    as_register_w = np.median(rises) * len(rises) / np.ptp(times_s)
    as_use_w = max(np.median(np.abs(joules)) / step_s, 1e-9)
    odds = abs(np.log(as_use_w / TYPICAL_W)) - abs(np.log(as_register_w / TYPICAL_W))
    needed = np.log(10 if of_use else 3 if joules[0] else 1)
    return Verdict(bool(odds > needed and as_register_w > HOME_W[0]), is_sure=False)


def _restarts_daily(falls_s: Array, step_s: float) -> Array:
    """Which falls have another about a day before or after."""
    slack_s = HOUR_S + min(step_s, HOUR_S)
    neighbours = [
        np.searchsorted(falls_s, falls_s + day_s + slack_s, "right")
        > np.searchsorted(falls_s, falls_s + day_s - slack_s)
        for day_s in (-DAY_S, DAY_S)
    ]
    return np.asarray(neighbours[0] | neighbours[1])


class _Register:
    def __init__(self, times_s: Array, joules: Array) -> None:
        self.times_s, self.joules = times_s, joules
        steps = np.diff(joules)
        rates_w = (steps / np.diff(times_s))[steps > 0]
        usual_w = np.quantile(rates_w, 0.5, method="lower") if len(rates_w) > 2 else 0
        self.leap_w = max(LEAP_W, LEAP_TIMES_USUAL * usual_w)
        self.long_leap_w = max(HOME_W[1], LEAP_TIMES_USUAL * usual_w)
        self.falls = np.flatnonzero(steps < 0) + 1

    def leaps(self, joules: Array, seconds: Array) -> Array:
        return np.asarray(
            (joules > LEAP_J)
            & (joules > np.where(seconds > 6 * HOUR_S, self.long_leap_w, self.leap_w) * seconds)
        )

    def leaps_to(self, row: int) -> bool:
        return bool(self.leaps(*(one[row] - one[row - 1] for one in (self.joules, self.times_s))))

    def runs_backwards(self) -> bool:
        """As a net meter does while the sun shines."""
        return int((np.diff(self.falls) == 1).sum()) > max(3, len(self.falls) / 2)

    def glitches(self, restarts: Array) -> Array:
        """Rows that leave the count and come back to it. Between two falls the count is sorted."""
        joules, bounds = self.joules, [0, *self.falls.tolist(), len(self.joules)]
        wrong, mended_to = np.zeros(len(joules), bool), 0
        for number, fall in enumerate(bounds[1:-1]):
            if fall < mended_to:
                continue
            before = max(bounds[number], mended_to)
            spike = before + int(np.searchsorted(joules[before:fall], joules[fall], "right"))
            level = joules[fall - 1]
            back = self._return_to(level, bounds[number + 1 : number + 2 + LOW_STRETCHES])
            dips = back > fall and (
                self.leaps_to(back) or (not restarts[fall] and self._snaps_back(fall, back))
            )
            brief = fall - spike <= ROUNDING_ROWS and 2 * joules[fall] > level
            spikes = spike > before and (brief or self.leaps_to(spike))
            if spikes and not (dips and back - fall < fall - spike):
                wrong[spike:fall] = True
            elif dips:
                wrong[fall:back], mended_to = True, back
        started = int((joules > 0).argmax())  # a sensor may say 0 until it first hears the meter
        rises = np.diff(joules[started : started + 1000])
        if started and len(rises) and joules[started] > max(LEAP_J, 10 * rises.max()):
            wrong[:started] = True
        return wrong

    def _snaps_back(self, fall: int, back: int) -> bool:
        lost, regained = (abs(self.joules[row] - self.joules[row - 1]) for row in (fall, back))
        return bool(
            2 * regained >= lost or (back - fall <= ROUNDING_ROWS and lost < self.joules[fall])
        )

    def _return_to(self, level: float, bounds: list[int]) -> int:
        """The first row within these bounds that reaches the level, or 0."""
        for first, end in pairwise(bounds):
            if self.joules[end - 1] >= level:
                return first + int(np.searchsorted(self.joules[first:end], level))
        return 0

    def stuck(self) -> Array:
        """Rows that repeat a count, before a leap that makes up for them."""
        steps = np.diff(self.joules)
        changed = np.maximum.accumulate(
            np.where(np.append(True, steps != 0), np.arange(len(self.joules)), 0)
        )
        rows = np.zeros(len(self.joules), bool)
        for leap in np.flatnonzero(self.leaps(steps, np.diff(self.times_s))):
            since = changed[leap]
            if self.joules[since] and not self.leaps(
                steps[leap], self.times_s[leap + 1] - self.times_s[since]
            ):
                rows[since + 1 : leap + 1] = True
        return rows


def register_spans(
    label: str, times_s: Array, joules: Array, *, restarts: bool, notes: Notes
) -> Spans:
    """Takes known values. `restarts` says that its name calls it a daily or monthly count."""
    register = _Register(times_s, joules)
    restarted = np.zeros(len(joules), bool)
    if backwards := register.runs_backwards():
        notes.assume(f"{label} runs backwards at times, which is read as export")
        nearby = pd.Series(joules).rolling(5, center=True, min_periods=1).median().to_numpy()
        wrong = register.leaps(np.abs(joules - nearby), 2 * np.gradient(times_s))
    else:
        falls = register.falls
        daily = _restarts_daily(times_s[falls], float(np.median(np.diff(times_s))))
        at_midnight = times_s[falls] // HOUR_S > times_s[falls - 1] // HOUR_S
        restarted[falls] = (daily | (restarts & at_midnight)) & (
            joules[falls] < joules[falls - 1] / 2
        )
        wrong = register.glitches(restarted) | register.stuck()
    if wrong.any():
        notes.repair(
            f"{label}: {wrong.sum():,} glitches in the register are passed over, the first at "
            f"{moment(times_s[wrong][0]):%F %R} UTC"
        )
        times_s, joules, restarted = times_s[~wrong], joules[~wrong], restarted[~wrong]
    steps, seconds = np.diff(joules), np.diff(times_s)
    restarted = restarted[1:] & (steps < 0)
    steps[restarted] = joules[1:][restarted]
    unknown = register.leaps(np.abs(steps), seconds) | ((steps < 0) & (not backwards))
    if unknown.any():
        notes.repair(
            f"{label}: the register starts afresh {unknown.sum():,} times, first at "
            f"{moment(times_s[1:][unknown][0]):%F %R} UTC, as when a meter is replaced. "
            "Use in those intervals is unknown"
        )
        steps[unknown] = np.nan
    return Spans(times_s[:-1], times_s[1:], steps / seconds)
