"""Splitting a meter file or a site's readings with a trained model. No sub-meter is read."""

from pathlib import Path

import numpy as np
import pandas as pd

from wattshed.datasites.estimates import estimates_table
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.readings import LOAD, grid_edges_s, on_grid
from wattshed.datasites.results import latest_finished
from wattshed.datasites.site import Site, is_site
from wattshed.datasites.zones import zone_named
from wattshed.models.disaggregator import Disaggregator
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import MODEL_FILE


def _model_path(source: Path, model: Path | None) -> Path:
    folder = model or source
    if is_site(folder):
        if finished := latest_finished(Site(folder)):
            return finished[1].model_path
        raise InputError(f"{folder} has finished no study yet. Give --model a finished study.")
    if model is None:
        raise InputError(
            "A file needs a model. Give --model the folder of a finished study or of a site; "
            "`wattshed demo` makes both."
        )
    path = model if model.is_file() else model / MODEL_FILE
    if not path.is_file():
        raise InputError(
            f"{model} holds no model. Give --model a finished study's or a site's folder."
        )
    return path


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
    disaggregator = Disaggregator.load(_model_path(source, model))
    grid = _grid(source, disaggregator.description.interval_s, timezone)
    estimate_w = disaggregator.estimate(grid[LOAD].to_numpy(np.float32))
    return estimates_table(grid, estimate_w, disaggregator.appliances)
