"""A house of REDD as published: `labels.dat`, and a `channel_N.dat` of Unix seconds and watts."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from wattshed.datasites.readers.limits import MAX_SUB_METERS, Unreadable, check_span, without_absurd
from wattshed.datasites.readers.meters import Flow, Meter
from wattshed.datasites.readers.unpacking import file_bytes
from wattshed.datasites.readings import MAINS, Notes, grid_edges_s, resample
from wattshed.datasites.spans import Spans
from wattshed.protocol.errors import InputError
from wattshed.protocol.text import decode

LABELS_FILE = "labels.dat"
INTERVAL_S = 3.0
LONGEST_HOLD_S = 20.0  # its circuit meters often skip a few readings
COLUMN_BY_LABEL = {
    "mains": MAINS,
    "refrigerator": "fridge_w",
    "dishwaser": "dishwasher_w",  # as REDD spells it
    "dishwasher": "dishwasher_w",
    "washer_dryer": "washer_w",
    "microwave": "microwave_w",
    "lighting": "lights_w",
}


def _read_labels(folder: Path) -> dict[Path, str]:
    path = folder / LABELS_FILE
    lines = re.findall(r"(?m)^\s*(\d{1,3})[ \t]+(\w+)", decode(file_bytes(path), path))
    if not 0 < len(lines) <= MAX_SUB_METERS:
        raise InputError(
            f"{path} needs 1 to {MAX_SUB_METERS} lines such as '3 microwave'. Mend it."
        )
    return {folder / f"channel_{int(number)}.dat": label.lower() for number, label in lines}


def _read_channel(path: Path, notes: Notes) -> Spans:
    try:
        rows = pd.read_csv(io.BytesIO(file_bytes(path)), sep=r"\s+", header=None, dtype=float)
        times_s, power_w = rows.dropna().to_numpy().T
        check_span(times_s)
    except ValueError, Unreadable:
        raise InputError(f"{path} is not lines of Unix seconds and watts. Mend it.") from None
    start_s, first = np.unique(times_s, return_index=True)  # some of REDD's rows are out of order
    steps_s = np.diff(start_s, append=np.inf)
    end_s = start_s + np.where(steps_s <= LONGEST_HOLD_S, steps_s, INTERVAL_S)
    return Spans(start_s, end_s, without_absurd(path.name, power_w[first], notes))


def read_redd(folder: Path) -> Meter:
    labels, notes = _read_labels(folder), Notes()
    mains = [path for path, label in labels.items() if label == "mains"]
    circuits = [path for path in labels if path not in mains]
    if not (mains and all(path.exists() for path in mains)):
        if not (circuits and all(path.exists() for path in circuits)):
            raise InputError(f"{folder} lacks its mains, and circuits too. Add the channel files.")
        notes.repair("the mains channels are absent, so mains_w is the sum of the circuits")
        mains = circuits
    sources = {MAINS: mains}
    for path in circuits:
        if column := COLUMN_BY_LABEL.get(labels[path]):
            sources.setdefault(column, []).append(path)
    for column, paths in list(sources.items()):
        if absent := [path.name for path in paths if not path.exists()]:
            notes.leave_out(f"{column} ({absent[0]} is absent)")
            del sources[column]
    used = dict.fromkeys(path for paths in sources.values() for path in paths)
    channels = {path: _read_channel(path, notes) for path in used}
    first_s = min(start_s[0] for start_s, _, _ in channels.values())
    edges_s = grid_edges_s(first_s, max(end_s[-1] for _, end_s, _ in channels.values()), INTERVAL_S)
    columns = {
        column: np.sum([resample(*channels[path], edges_s) for path in paths], axis=0)
        for column, paths in sources.items()
    }
    known = np.isfinite(columns[MAINS])
    rows = edges_s[:-1][known], edges_s[1:][known]
    flows = [Flow(name, None, Spans(*rows, one[known]), name) for name, one in columns.items()]
    return Meter(flows=flows, notes=notes, labels=list(columns))
