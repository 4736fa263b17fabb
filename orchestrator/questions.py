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


@dataclass
class Total:
    sums: dict[int, Tensors] = field(default_factory=dict)  # by cluster
    answered: list[str] = field(default_factory=list)
    refused: dict[str, Refusal] = field(default_factory=dict)

    def add(self, cluster: int, tensors: Tensors, labels: list[str]) -> None:
        sums = self.sums.setdefault(cluster, {})
        for name, tensor in tensors.items():
            if name not in sums:
                sums[name] = np.zeros(
                    tensor.shape, np.float64 if tensor.dtype.kind == "f" else tensor.dtype
                )
            sums[name] += tensor
        self.answered += labels

    @property
    def sum(self) -> Tensors:
        """Over all clusters."""
        parts = list(self.sums.values())
        return {name: np.sum([part[name] for part in parts], 0) for name in next(iter(parts), ())}
