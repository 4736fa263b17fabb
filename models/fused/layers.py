"""The kernels as stand-ins for a network's layers. They add their gradients to a `Tally`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wattshed.models.disaggregation.context import ATTENTION_HEADS, Convolution
from wattshed.models.disaggregation.networks import OUTPUTS, Head
from wattshed.models.fused.attention import attend, attend_backward
from wattshed.models.fused.dense import add_rectified, dense_backward, dense_forward, transposed
from wattshed.models.fused.multiplying import add_product
from wattshed.models.fused.recurrence import PLANES, STATE, lstm_backward, lstm_forward, readied
from wattshed.models.fused.tally import Tally
from wattshed.protocol.tensors import Array

NOTHING = np.empty((0, 0, 0), np.float32)


def _array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


class _Through(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: Fused, *_trained: Tensor) -> Tensor:
        outputs, context.kept = layer.run(_array(inputs))
        context.layer = layer
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(context: Any, of_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (wanted, *others), kept, context.kept = context.needs_input_grad, context.kept, None
        of_inputs = context.layer.run_back(kept, _array(of_outputs), wanted)
        return torch.from_numpy(of_inputs) if wanted else None, *[None] * len(others)


class Fused(nn.Module, ABC):
    """It registers no parameter, so neither autograd nor Opacus works out their gradients again."""

    def __init__(self, tally: Tally, parameters: Iterable[nn.Parameter] = ()) -> None:
        super().__init__()
        self.tally, self.own = tally, list(parameters)
        self._trained = [one for one in self.own if one.requires_grad][:1]

    @abstractmethod
    def run(self, inputs: Array) -> tuple[Array, Any]:
        """The outputs, and what `run_back` will need."""

    @abstractmethod
    def run_back(self, kept: Any, of_outputs: Array, wanted: bool) -> Array:
        """The inputs' gradient, if it is wanted."""

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = _Through.apply(inputs, self, *self._trained)
        return outputs


class Dense(Fused):
    def __init__(self, tally: Tally, layer: Convolution) -> None:
        super().__init__(tally, layer.parameters())
        self.size, self.dilation = layer.size, layer.dilation

    def run(self, inputs: Array) -> tuple[Array, Any]:
        weight, bias = map(_array, self.own)
        count = len(inputs) if self.size > 1 else len(self.tally.rows)
        windows = inputs.reshape(count, -1, inputs.shape[-1])
        outputs = np.empty((*windows.shape[:2], len(bias)), np.float32)
        dense_forward(windows, weight, bias, self.dilation, outputs)
        return outputs.reshape(*inputs.shape[:-1], -1), windows

    def _add_gradients(self, windows: Array, of_outputs: Array, of_inputs: Array) -> None:
        given, of_own = of_outputs.reshape(*windows.shape[:2], -1), map(self.tally.of, self.own)
        dense_backward(windows, _array(self.own[0]), self.dilation, given, of_inputs, *of_own)

    def run_back(self, kept: Any, of_outputs: Array, wanted: bool) -> Array:
        self._add_gradients(
            kept, of_outputs, of_inputs := np.zeros_like(kept) if wanted else NOTHING
        )
        return of_inputs.reshape(*of_outputs.shape[:-1], -1) if wanted else NOTHING


class Residual(Dense):
    def run(self, inputs: Array) -> tuple[Array, Any]:
        (outputs, windows), passed = super().run(inputs), np.empty(inputs.shape, bool)
        add_rectified(inputs.ravel(), outputs.ravel(), passed.ravel())
        return outputs, (windows, passed)

    def run_back(self, kept: Any, of_outputs: Array, wanted: bool) -> Array:
        (windows, passed), of_inputs = kept, of_outputs.copy()
        self._add_gradients(windows, of_outputs * passed, of_inputs)
        return of_inputs


class Attending(Fused):
    def run(self, inputs: Array) -> tuple[Array, Any]:
        windows, steps, _ = inputs.shape
        asked = inputs.reshape(windows, steps, 3, ATTENTION_HEADS, -1)
        shares = np.zeros((windows, ATTENTION_HEADS, steps, steps), np.float32)
        attend(asked, shares, found := np.zeros(asked[:, :, 0].shape, np.float32))
        return found.reshape(windows, steps, -1), (asked, shares)

    def run_back(self, kept: Any, of_outputs: Array, wanted: bool) -> Array:
        asked, shares = kept
        of_found, of_asked = of_outputs.reshape(asked[:, :, 0].shape), np.zeros_like(asked)
        attend_backward(asked, shares, of_found, of_asked)
        return np.asarray(of_asked).reshape(*asked.shape[:2], -1)


class AllHeads(Fused):
    """Only some may be trained."""

    def __init__(self, tally: Tally, heads: list[Head]) -> None:
        super().__init__(tally, (one for head in heads for one in head.parameters()))

    def run(self, inputs: Array) -> tuple[Array, Any]:
        weight, bias = (np.stack([*map(_array, self.own[n::2])], 1) for n in range(2))
        weight, states = weight.reshape(bias.size, -1), inputs.reshape(-1, inputs.shape[-1])
        outputs = bias.reshape(-1, 1).repeat(len(states), 1)
        add_product(outputs, weight, transposed(states))
        return outputs.reshape(*bias.shape, *inputs.shape[:2]), (weight, states)

    def run_back(self, kept: Any, of_outputs: Array, wanted: bool) -> Array:
        (weight, states), groups = kept, len(self.tally.rows)
        given = of_outputs.reshape(len(weight), groups, -1)
        of_weight = np.zeros((groups, *weight.shape), np.float32)
        for group, its_states in enumerate(np.split(states, groups)):
            add_product(of_weight[group], given[:, group], its_states)
        found = (
            of_weight.reshape(groups, OUTPUTS, -1, weight.shape[1]),
            given.sum(2).T.reshape(groups, OUTPUTS, -1),
        )
        for n, parameter in enumerate(self.own):
            if parameter.requires_grad:
                self.tally.of(parameter)[:] += found[n % 2][:, :, n // 2]
        if not wanted:
            return NOTHING
        add_product(of_states := np.zeros_like(states), given.reshape(len(weight), -1).T, weight)
        return np.asarray(of_states).reshape(*of_outputs.shape[2:], -1)


class LSTMLayer(Fused):
    def _by_group(self, rows: Array) -> Array:
        """From [rows, steps, units] to [groups, steps, rows, units]."""
        groups = len(self.tally.rows) if self._trained else 1
        by_group = rows.reshape(groups, -1, *rows.shape[1:])
        return np.array(by_group.swapaxes(1, 2), order="C")

    def run(self, inputs: Array) -> tuple[Array, Any]:
        groups, ready = self._by_group(inputs), readied(*map(_array, self.own))
        units = len(ready[1])
        traces = np.empty((len(groups), PLANES, *groups.shape[1:3], units), np.float32)
        for group, trace in zip(groups, traces, strict=True):
            lstm_forward(group, ready, trace)
        return _by_row(traces[:, STATE]), (groups, traces)

    def run_back(self, kept: Any, of_outputs: Array, wanted: bool) -> Array:
        (groups, traces), weights = kept, tuple(map(_array, self.own))
        of_inputs, of_states = np.zeros_like(groups), self._by_group(of_outputs)
        of_own = [*map(self.tally.of, self.own)]
        for n, group in enumerate(groups):
            of_weights = tuple(one[n] for one in of_own)
            of_group = of_inputs[n] if wanted else NOTHING
            lstm_backward(group, weights, traces[n], of_states[n], of_group, of_weights)
        return _by_row(of_inputs)


def _by_row(groups: Array) -> Array:
    return groups.swapaxes(1, 2).reshape(-1, groups.shape[1], groups.shape[3])


class LSTM(nn.Sequential):
    """For a batch-first, one-way `nn.LSTM` that starts from nothing."""

    def __init__(self, tally: Tally, stock: nn.LSTM) -> None:
        assert stock.batch_first and not stock.bidirectional
        super().__init__(*(LSTMLayer(tally, own) for own in stock.all_weights))

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        return (super().forward(inputs),)  # type: ignore[no-untyped-call]
