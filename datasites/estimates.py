"""A home's mains split into appliances, as the table that users see."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from wattshed.datasites.readings import JOULES_PER_KWH, LOAD, MAINS
from wattshed.models.disaggregation.examples import plausible_load
from wattshed.protocol.files import write_output
from wattshed.protocol.tensors import Array

OTHER = "other_w"


def estimates_table(
    grid: pd.DataFrame, estimate_w: Array, appliances: Sequence[str]
) -> pd.DataFrame:
    """`mains_w`, each `<appliance>_w` and `other_w`, which together make up the home's load."""
    table = pd.DataFrame(estimate_w, grid.index, [f"{name}_w" for name in appliances], float)
    table = (table * 10 // 1) / 10  # rounding down keeps `other_w` from going negative
    split_w = grid[LOAD].where(np.isfinite(plausible_load(grid[LOAD].to_numpy())))
    table[OTHER] = (split_w.round(1) - table.sum(axis=1)).round(1) + 0.0
    table.insert(0, MAINS, grid[MAINS].round(1))
    return table


def energy_kwh(table: pd.DataFrame, interval_s: int) -> "pd.Series[float]":
    """By appliance, and for the rest."""
    return table.drop(columns=MAINS).sum() * interval_s / JOULES_PER_KWH


def write_csv(table: pd.DataFrame, path: Path) -> None:
    columns = pa.Table.from_pandas(table.reset_index(), preserve_index=False)
    seconds = pc.cast(pc.cast(columns[0], pa.timestamp("s")), pa.string())
    times = pc.binary_join_element_wise(pc.replace_substring(seconds, " ", "T"), "Z", "")
    buffer = pa.BufferOutputStream()
    buffer.write(",".join(columns.column_names).encode() + b"\n")
    options = arrow_csv.WriteOptions(include_header=False, quoting_style="none")
    arrow_csv.write_csv(columns.set_column(0, "timestamp", times), buffer, options)
    write_output(path, buffer.getvalue().to_pybytes())
