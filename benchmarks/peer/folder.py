"""The folder through which the benchmark tells the peer what to run, and hears how it went."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]
Weights = dict[str, Array]


@dataclass(frozen=True)
class Setting:
    plan: str  # its path, which only the sites read
    homes: dict[str, str]  # the meter file of each
    processes: int
    rounds: int
    noise_in_sites: float
    shares: int | None  # of each SecAgg+ key, or None for plain averaging
    threshold: int


@dataclass(frozen=True)
class Report:
    loss: float | None  # the last round's
    sent_bytes: float  # by a site in a round


@dataclass(frozen=True)
class Folder:
    path: Path

    def put(self, record: Setting | Report) -> None:
        (self.path / f"{type(record).__name__}.json").write_text(json.dumps(asdict(record)))

    def setting(self) -> Setting:
        return Setting(**json.loads((self.path / "Setting.json").read_text()))

    def report(self) -> Report:
        return Report(**json.loads((self.path / "Report.json").read_text()))

    def put_weights(self, name: str, weights: Weights) -> None:
        np.savez(self.path / name, **weights)

    def weights(self, name: str) -> Weights:
        with np.load(self.path / f"{name}.npz") as stored:
            return dict(stored)


def flat(weights: Weights) -> Array:
    """Flower pays for each array that it sends, so all go as one."""
    return np.concat([one.ravel() for one in weights.values()])


def named(vector: Array, like: Weights) -> Weights:
    parts = np.split(vector, np.cumsum([one.size for one in like.values()])[:-1])
    return {name: part.reshape(like[name].shape) for name, part in zip(like, parts, strict=True)}
