"""Seq2Point's score sums, kept in a file because training it takes about an hour."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from parts.real_homes import (
    APPLIANCES,
    LEFT_OUT,
    OTHERS_TRAIN,
    OWN,
    REFIT,
    UNSEEN,
    Estimator,
    RealHomes,
    Sums,
    parts_of,
)
from parts.seq2point import Seq2Point
from wattshed.models.disaggregation.examples import Series
from wattshed.models.disaggregation.scores import SUMS
from wattshed.protocol.sections import Data
from wattshed.protocol.tensors import Array

CACHE = Path(__file__).with_suffix(".json")


def _pooled(homes: Sequence[Series], data: Data, interval_s: int, device: str) -> Estimator:
    training, validation, _ = parts_of(homes, data)
    columns = range(len(APPLIANCES) - 1)  # REDD has no kettle
    networks = [Seq2Point(training, validation, column, interval_s, device) for column in columns]

    def estimate(load_w: Array) -> tuple[Array, None]:
        found_w = [network.estimate(load_w) for network in networks]
        return np.stack([*found_w, load_w * np.nan], axis=1), None

    return estimate


def seq2point_sums(homes: RealHomes, device: str) -> Sums:
    """Delete the file to train again."""
    cache = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    if (key := str(homes.interval_s)) not in cache:
        own = _pooled(homes.redd, Data(), homes.interval_s, device)
        unseen = [
            _pooled(homes.others(n), OTHERS_TRAIN, homes.interval_s, device) for n in LEFT_OUT
        ]
        found = homes.sums({OWN: [own] * len(homes.redd), UNSEEN: unseen, REFIT: [own]})
        cache[key] = {
            case: {
                name: " ".join(f"{one:.0f}" for one in row)
                for name, row in zip(SUMS, sums, strict=True)
            }
            for case, sums in found.items()
        }
        CACHE.write_text(json.dumps(cache, indent=1) + "\n")
    return {
        case: np.array([rows[name].split() for name in SUMS], float)
        for case, rows in cache[key].items()
    }
