"""Weights with which one example's gradient spells out its readings, and how to read them off.

A layer's gradient is an error signal times the layer's input, and its bias's is that signal alone.
An analyst chooses the weights, and so can bring the readings to one layer's input unchanged.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from wattshed.models.disaggregation.context import STEPS_A_BLOCK, ZOOM
from wattshed.models.disaggregation.features import FEATURE_COUNT, LINEAR_SCALE_W
from wattshed.models.forecasting.history import DAY
from wattshed.models.forecasting.lag_lstm.features import WIDTH
from wattshed.protocol.sections import HOUR_S
from wattshed.protocol.tensors import Array, Tensors

WIDE_OPEN = 30.0
LIFT = 50.0  # keeps any export above the rectifier's zero


class Trap(ABC):
    hours: int  # that it catches, from midnight
    settings: ClassVar[dict[str, Any]]  # of a plan in which a day is one example

    @abstractmethod
    def laid_in(self, weights: Tensors) -> Tensors: ...

    @abstractmethod
    def caught_w(self, changes: Tensors, day_before_w: Array) -> Array: ...


class InTheForecaster(Trap):
    """Makes the LSTM a shift register, so that each unit's error signal meets one hour alone."""

    hours = DAY - 1
    settings: ClassVar = {"dp_sgd": {"context_days": 1}, "data": {"country": None}}
    LAYER = "latest.recurrence."

    def laid_in(self, weights: Tensors) -> Tensors:
        laid = {name: one * (not name.startswith(self.LAYER)) for name, one in weights.items()}
        laid[f"{self.LAYER}bias_hh_l0"][:] = WIDE_OPEN * np.repeat([1, -1, 0, 1], WIDTH)
        laid[f"{self.LAYER}weight_hh_l0"][2 * WIDTH : 3 * WIDTH] = np.eye(WIDTH, k=-1)
        laid["latest.summary.weight"][:, : WIDTH - 1] = 0
        return laid

    def caught_w(self, changes: Tensors, day_before_w: Array) -> Array:
        """A view is scaled by itself. The day before, which the attacker knows, gives the watts."""
        units = slice(3 * WIDTH - self.hours, 3 * WIDTH)
        today, before = changes[f"{self.LAYER}weight_ih_l0"][units, :2].T
        return np.polyval(np.polyfit(before, day_before_w[: self.hours], 1), today)


class InTheDisaggregator(Trap):
    """Passes the load straight to the layer that takes in a whole block of steps at once."""

    hours = STEPS_A_BLOCK
    settings: ClassVar = {"model": {"window_steps": STEPS_A_BLOCK}, "data": {"interval_s": HOUR_S}}
    CLEARED = tuple(
        f"context.{n}." for n in ("entry", "near_in", "to_middle", "middle_in", "to_far")
    )

    def laid_in(self, weights: Tensors) -> Tensors:
        rng = np.random.default_rng(0)  # so that a head that nothing has taught passes errors back
        laid = {
            name: np.float32(not name.startswith(self.CLEARED))
            * (one + rng.normal(0, 0.01, one.shape).astype(np.float32))
            for name, one in weights.items()
        }
        entry, to_middle = laid["context.entry.weight"], laid["context.to_middle.weight"]
        entry.reshape(len(entry), -1, FEATURE_COUNT)[0, entry.shape[1] // FEATURE_COUNT // 2, 0] = 1
        laid["context.entry.bias"][0] = LIFT
        to_middle[:ZOOM, :: len(entry)], laid["context.to_middle.bias"][:ZOOM] = np.eye(ZOOM), -LIFT
        return laid

    def caught_w(self, changes: Tensors, day_before_w: Array) -> Array:
        signal = changes["context.to_far.bias"]
        inputs = signal @ changes["context.to_far.weight"] / (signal @ signal)
        return np.asarray(inputs.reshape(ZOOM, -1)[:, :ZOOM].ravel() * LINEAR_SCALE_W)
