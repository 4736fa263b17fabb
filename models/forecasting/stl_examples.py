"""The STL-LSTM's examples, decomposed once, and its gradients from one compiled call."""

from collections.abc import Callable

import numpy as np
import torch

from wattshed.models.forecasting.one_step import PAPER_FEATURES, PAPER_STEPS, PAPER_WIDTH, StlLSTM
from wattshed.models.forecasting.views import Views
from wattshed.models.fused.regression import add_error_gradients
from wattshed.protocol.tensors import Array

VIEWS_AT_ONCE = 256


class StlExamples:
    def __init__(self, network: StlLSTM, count: int, views_of: Callable[[Array], Views]) -> None:
        """`views_of` takes examples' numbers. An example whose next hour is NaN teaches nothing."""
        self._network, self._views_of = network, views_of
        self._inputs = np.empty((count, PAPER_STEPS, PAPER_FEATURES), np.float32)
        self._targets, self._is_ready = np.empty(count, np.float32), np.zeros(count, bool)

    def prepare(self, examples: Array) -> None:
        lacking = np.unique(examples[~self._is_ready[examples]])
        for first in range(0, len(lacking), VIEWS_AT_ONCE):
            views = self._views_of(some := lacking[first : first + VIEWS_AT_ONCE])
            with torch.no_grad():
                self._inputs[some] = self._network.inputs(
                    self._network.series(views), views, 0
                ).numpy()
            self._targets[some], self._is_ready[some] = views.future[:, 0].numpy(), True

    def gradients(self, weights: Array, groups: Array) -> tuple[float, Array]:
        """For [groups, rows] of prepared examples: their summed mean losses, and gradients."""
        found = np.zeros((len(groups), len(weights)), np.float32)
        loss = add_error_gradients(weights, PAPER_WIDTH, self._inputs, self._targets, groups, found)
        return loss, found
