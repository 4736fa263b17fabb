"""What the engine asks, and the sums that it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from wattshed.protocol.messages import Header, Refusal
from wattshed.protocol.tensors import Tensors

Sites = Mapping[str, str]  # addresses by label


@dataclass(frozen=True)
class Question:
    sites: Sites
    header: Header
    tensors: Tensors


def _add_to(sums: Tensors, tensors: Tensors) -> None:
    for name, tensor in tensors.items():
        if name not in sums:
            sums[name] = np.zeros(
                tensor.shape, np.float64 if tensor.dtype.kind == "f" else tensor.dtype
            )
        sums[name] += tensor


@dataclass
class Total:
    sum: Tensors = field(default_factory=dict)  # over all clusters
    sums: dict[int, Tensors] = field(default_factory=dict)  # by cluster
    answered: list[str] = field(default_factory=list)  # the sites that are in the sums
    heard: set[str] = field(default_factory=set)  # those, and any whose sum stayed shut
    has_lost_sum: bool = False  # one that was being opened, and now never can be
    refused: dict[str, Refusal] = field(default_factory=dict)

    def add(self, clusters: list[int], tensors: Tensors, labels: list[str]) -> None:
        for sums in (self.sum, *(self.sums.setdefault(cluster, {}) for cluster in clusters)):
            _add_to(sums, tensors)
        self.answered += labels
