"""Splitting a meter file or a site's readings with a trained model. No sub-meter is read."""

from pathlib import Path

import numpy as np
import pandas as pd

from wattshed.datasites.estimates import estimates_table
from wattshed.datasites.hours import history_of_load
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.readings import LOAD, grid_edges_s, on_grid
from wattshed.datasites.results import model_for
from wattshed.datasites.site import Site, is_site
from wattshed.datasites.zones import zone_named
from wattshed.models.curves import typical_week
from wattshed.models.disaggregation.disaggregator import Disaggregator
from wattshed.models.model_file import ModelFile, reading_model
from wattshed.protocol.errors import InputError


def _grid(source: Path, interval_s: int, timezone: str | None) -> pd.DataFrame:
    if is_site(source):
        store = Site(source).store
        if span := store.span_s(interval_s):
            return store.on_grid(span, interval_s, [])
    else:
        readings = read_meter_file(source, zone_named(timezone))
        if span := readings.span_s(interval_s):
            return on_grid([readings], grid_edges_s(*span, interval_s), [])
    raise InputError(
        f"{source} has no readings at {interval_s} s or finer, which this model needs. "
        "Use finer readings, or a model whose plan has a longer interval_s."
    )


def disaggregate(source: Path, model: Path | None, timezone: str | None = None) -> pd.DataFrame:
    if (path := model_for(source, model, "disaggregate")) is None:
        raise InputError(
            f"{source} needs a model. Give --model the folder of a finished study or of a site; "
            "`wattshed demo` makes both."
        )
    file = ModelFile.load(path, "disaggregate")
    with reading_model(path):
        interval_s = Disaggregator.from_stored(file.models[0]).description.interval_s
    grid = _grid(source, interval_s, timezone)
    zone = Site(source).zone if is_site(source) else zone_named(timezone)
    stored = file.matching(lambda: typical_week(history_of_load(grid, zone)))
    with reading_model(path):
        disaggregator = Disaggregator.from_stored(stored)
    estimate_w = disaggregator.estimate(grid[LOAD].to_numpy(np.float32))
    return estimates_table(grid, estimate_w, disaggregator.appliances)
