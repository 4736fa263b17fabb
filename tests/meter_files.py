"""Small meter files, and what Wattshed makes of them."""

import io
import zipfile

import numpy as np
import pandas as pd

from wattshed.datasites.inspection import inspect
from wattshed.datasites.readers import read_imports
from wattshed.datasites.readers.answers import Answers, Context
from wattshed.datasites.zones import zone_named

KWH = np.array([0.5, 0.25, 1.5, 0.75, 1.0, 2.0])  # six hours, which make 6 kWh


def times(count=6, first="2025-03-14", step="h", zone="UTC"):
    return pd.date_range(first, periods=count, freq=step, tz=zone)


def table(columns, at=None, spelling="%Y-%m-%dT%H:%M:%SZ", time="time", **saving):
    at = times(len(next(iter(columns.values())))) if at is None else at
    return pd.DataFrame({time: at.strftime(spelling)} | columns).to_csv(index=False, **saving)


def states(**sensors):
    """Home Assistant's history, from each sensor's values by the minutes since the start."""
    first = times()[0]
    rows = (
        f"sensor.{name},{value},{first + pd.Timedelta(minutes=minute):%Y-%m-%dT%H:%M:%S.000Z}\n"
        for name, values in sensors.items()
        for minute, value in values.items()
    )
    return "entity_id,state,last_changed\n" + "".join(rows)


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def saved(folder, content, name="meter.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def meters_in(path, zone="UTC", **options):
    context = Context(zone_named(zone), Answers.from_options(**options))
    imports = read_imports([path], context, one_meter=False)
    return [
        inspect(one.files, one.readings, context.zone, one.meter * one.among_others)
        for one in imports
    ]


def found_in(folder, content, zone="UTC", **options):
    (found,) = meters_in(saved(folder, content), zone, **options)
    return found
