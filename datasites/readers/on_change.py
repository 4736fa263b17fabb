"""Sensors that report only when their value changes."""

import numpy as np

from wattshed.datasites.readings import JITTER, STEADY_RUN
from wattshed.datasites.spans import Spans
from wattshed.models.appliances import STANDBY_W
from wattshed.protocol.sections import HOUR_S
from wattshed.protocol.tensors import Array

SILENT_STEPS = 100  # a mains sensor that is silent for this many of its steps has stopped
SILENT_S = 2 * HOUR_S
MOST_PIECES = 10  # for each report, into which held values are cut
FEW_HOURS = 3


def _is_regular(times_s: Array) -> bool:
    """Rows may be missing, or come a little early or late."""
    steps_s = np.diff(times_s)
    if len(steps_s) < STEADY_RUN:
        return True
    on_grid = not (steps_s % steps_s.min()).any() and np.mean(steps_s == steps_s.min()) >= 0.4
    return bool(
        on_grid or np.mean(np.abs(np.diff(steps_s)) <= steps_s[1:] * (JITTER - 1) / 2) >= 0.5
    )


def reports_on_change(times_s: Array, values: Array) -> bool:
    return not (_is_regular(times_s) or (np.diff(values) == 0).mean() > 0.25)


def _in_pieces(spans: Spans, piece_s: float) -> Spans:
    """A held value is known at every moment, so a long hold is no coarse reading."""
    lengths_s = spans.end_s - spans.start_s
    counts = np.where(
        np.isfinite(spans.values), np.maximum(np.round(lengths_s / piece_s), 1), 1
    ).astype(int)
    row = np.arange(len(counts)).repeat(counts)
    piece = np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
    start_s, end_s = (
        (spans.start_s[row] + lengths_s[row] * n / counts[row]).round(3) for n in (piece, piece + 1)
    )
    return Spans(start_s, end_s, spans.values[row])


def held(times_s: Array, watts: Array, until_s: float, *, is_mains: bool) -> Spans:
    """Each value until the next, and the last until the file ends."""
    steps_s = np.diff(times_s, append=max(until_s, times_s[-1]))
    # Home Assistant thins old history to a mean for each hour.
    thinned = int(np.append(times_s % HOUR_S != 0, True).argmax())
    if thinned < FEW_HOURS or np.median(steps_s[: thinned - 1]) != HOUR_S:
        thinned = 0
    live_s = steps_s[thinned:][steps_s[thinned:] > 0]
    usual_s = float(np.median(live_s)) if len(live_s) else HOUR_S
    steady = len(times_s) > STEADY_RUN or not np.ptp(steps_s[:-1] if len(steps_s) > 1 else 0)
    if not steps_s[-1] and steady and _is_regular(times_s):
        steps_s[-1] = usual_s
    longest_s = max(SILENT_S, SILENT_STEPS * usual_s) if is_mains else np.inf
    silent = (steps_s > longest_s) & (np.abs(watts) > STANDBY_W)
    steps_s[silent] = min(usual_s, longest_s)
    steps_s[:thinned] = steps_s[:thinned].clip(max=HOUR_S)
    spans = Spans(times_s, np.minimum(times_s + steps_s, np.append(times_s[1:], np.inf)), watts)
    old, live = (
        spans.where((steps_s > 0) & ((np.arange(len(watts)) < thinned) == side))
        for side in (True, False)
    )
    if len(live.values):
        live = _in_pieces(live, max(usual_s, live_s.mean() / MOST_PIECES if len(live_s) else 0))
    return Spans(*(np.concatenate(pair) for pair in zip(old, live, strict=True)))
