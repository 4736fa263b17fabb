"""Meter files in, readings out."""

from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from wattshed.datasites.readers.own_csv import read_own_csv
from wattshed.datasites.readers.redd import LABELS_FILE, read_redd
from wattshed.datasites.readings import MAINS, Readings
from wattshed.protocol.errors import InputError


def is_meter_folder(path: Path) -> bool:
    return (path / LABELS_FILE).is_file()


def read_meter_file(path: Path, zone: ZoneInfo) -> Readings:
    """`zone` is for times that name none."""
    if path.is_dir() and not is_meter_folder(path):
        raise InputError(f"{path} is a folder with no {LABELS_FILE}. Name the meter files in it.")
    readings = read_redd(path) if path.is_dir() else read_own_csv(path, zone)
    if not np.isfinite(readings.columns[MAINS]).any():
        raise InputError(f"{path} has no {MAINS} values. Export a period that has some.")
    return readings
