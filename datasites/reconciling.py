"""New readings beside those that a site already has for the same days."""

from dataclasses import replace

import numpy as np

from wattshed.datasites.readers import Import
from wattshed.datasites.readers.gathering import naming
from wattshed.datasites.readers.limits import check_span
from wattshed.datasites.readings import EXPORT, JOULES_PER_KWH, MAINS, Readings
from wattshed.datasites.spans import Spans, coarseness, overlaid, where_both
from wattshed.datasites.store import Store
from wattshed.protocol.errors import InputError

SAME_WITHIN = 0.05  # two meters on one wire


def _require_no_less(new: Import, earlier: list[Readings]) -> None:
    shares = new.readings.shares
    for one in earlier:
        if shares and (shares < one.shares or (len(shares) == 1 and shares != one.shares)):
            raise InputError(
                f"{new.files} holds only {' and '.join(sorted(shares))}, and would replace "
                f"{' and '.join(sorted(one.shares)) or 'the whole mains'} on its days. Add the "
                "files of all parts in one command or, if this is the whole, name it with --column."
            )


def _imported(readings: Readings) -> Spans:
    return Spans.of(readings, MAINS)._replace(values=readings.columns[MAINS] + readings.export_w)


def reconciled(new: Import, store: Store) -> Readings:
    """Refuses a part in place of the whole, keeps a known export, and tells of a difference."""
    readings, notes = new.readings, new.readings.notes
    span = readings.start_s[0], readings.end_s[-1]
    with naming(f"{new.files}, with the site's readings"):
        check_span(np.array([*span, *(store.span_s(np.inf) or ())]))
    earlier = [one for one in store.readings([MAINS, EXPORT], span) if len(one.start_s)][::-1]
    if not earlier:
        return readings
    _require_no_less(new, earlier)
    stored = overlaid([*map(_imported, earlier)])
    was, now = (one.joules / JOULES_PER_KWH for one in where_both(stored, _imported(readings)))
    if abs(was - now) > SAME_WITHIN * max(was, now):
        finer = coarseness(stored.interval_s) < coarseness(readings.interval_s)
        notes.assume(
            f"for the same hours the site had {was:,.2f} kWh, and this has {now:,.2f}. "
            + ("The site's are finer, and count until you remove them" if finer else "This counts")
        )
    elif EXPORT not in readings.columns and not readings.export_w.any():
        exports = overlaid([Spans.of(one, MAINS)._replace(values=one.export_w) for one in earlier])
        export_w = np.nan_to_num(exports.on_rows(*Spans.of(readings, MAINS)[:2]))
        if export_w.any():
            notes.assume("it gives no export, so the site's own for these days is kept")
            netted = {MAINS: readings.columns[MAINS] - export_w, EXPORT: export_w}
            return replace(readings, columns=readings.columns | netted)
    return readings
