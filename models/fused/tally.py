"""Where gradients are gathered."""

import numpy as np
from torch import nn

from wattshed.protocol.tensors import Array


class Tally:
    """The gradients of some parameters, side by side in one row for each group."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        ends = np.cumsum([one.numel() for one in parameters]).tolist()
        self._places = {
            one: slice(end - one.numel(), end) for one, end in zip(parameters, ends, strict=True)
        }
        self.rows = np.zeros((0, ends[-1]), np.float32)

    def begin(self, groups: int) -> None:
        if len(self.rows) == groups:
            self.rows.fill(0)
        else:
            self.rows = np.zeros((groups, self.rows.shape[1]), np.float32)

    def release(self) -> Array:
        """The rows, which a process with many sites could not afford to keep for each."""
        rows, self.rows = self.rows, self.rows[:0].copy()
        return rows

    def of(self, parameter: nn.Parameter) -> Array:
        return self.rows[:, self._places[parameter]].reshape(-1, *parameter.shape)
