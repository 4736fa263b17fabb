"""Per-example gradients for torch's fused LSTM and GRU, which Opacus cannot see into.

A weight's gradient is that of the gates times what the weight multiplied, summed over time. From
the states that the fused kernel gave, all of that but one small product is done for all steps at
once.
"""

from collections.abc import Sequence
from typing import Any

import torch
from opacus.grad_sample import register_grad_sampler
from torch import Tensor, nn
from torch.nn import functional

Samples = dict[nn.Parameter, Tensor]


class Layer(nn.Module):
    """One layer of a batch-first, one-way recurrence, whose parameters it shares."""

    states: Tensor

    def __init__(self, recurrence: nn.RNNBase, number: int) -> None:
        super().__init__()
        self.width, self.is_lstm = recurrence.hidden_size, isinstance(recurrence, nn.LSTM)
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
            self.register_parameter(name, getattr(recurrence, f"{name}_l{number}"))

    def run(self, inputs: Tensor, weights: Sequence[Tensor]) -> Tensor:
        zeros = inputs.new_zeros(1, len(inputs), self.width)
        kernel: Any = torch.lstm if self.is_lstm else torch.gru
        start = (zeros, zeros) if self.is_lstm else zeros
        states: Tensor = kernel(inputs, start, weights, True, 1, 0.0, True, False, True)[0]
        return states

    def forward(self, inputs: Tensor) -> Tensor:
        """Autograd need only reach the states and the inputs: the rule below does the weights."""
        states = self.run(inputs, [one.detach() for one in self.parameters()])
        self.states = states.detach()
        return states.requires_grad_()


class OpenRecurrence(nn.Module):
    def __init__(self, recurrence: nn.RNNBase) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(Layer(recurrence, n) for n in range(recurrence.num_layers)))

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        return (self.layers(inputs),)


def _gate_gradients(gates: Tensor, recurrent: Tensor, of_states: Tensor) -> Tensor:
    """From the gates before squashing, which it overwrites. All is [steps, units, rows]."""
    parts = gates.unflatten(1, (4, -1))
    let_in, keep, new, let_out = parts.unbind(1)
    parts[:, :2].sigmoid_(), new.tanh_(), let_out.sigmoid_()
    cells, kept = let_in * new, keep.clone()
    for step in range(1, len(cells)):
        cells[step].addcmul_(keep[step], cells[step - 1])
    squashed = cells.tanh()
    slope, tanh_slope = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
    state_by_cell, by_new = tanh_slope(let_out, squashed), tanh_slope(let_in, new)
    # Each gate's place now takes how the cell, or for the last the state, moves with that gate.
    let_in.copy_(slope(new, let_in)), new.copy_(by_new), let_out.copy_(slope(squashed, let_out))
    keep[1:], keep[0] = slope(cells[:-1], keep[1:]), 0
    of_cell, later = torch.zeros_like(cells[0]), torch.zeros_like(gates[0])
    for step in reversed(range(len(cells))):
        of_state = torch.addmm(of_states[step], recurrent.T, later)
        parts[step, :3].mul_(of_cell.addcmul_(of_state, state_by_cell[step]))
        let_out[step].mul_(of_state)
        of_cell.mul_(kept[step])
        later = gates[step]
    return gates


def _of_lstm(layer: Layer, inputs: Tensor, backprops: Tensor) -> list[Tensor]:
    from_input, from_state, *biases = (one.detach() for one in layer.parameters())
    examples, before = len(inputs), functional.pad(layer.states, (0, 0, 1, -1))
    multiplied = torch.cat([inputs.flatten(0, -3), before, torch.ones_like(before[..., :1])], -1)
    weights = torch.cat([from_input, from_state, torch.add(*biases)[:, None]], 1)
    gates = torch.bmm(weights.expand(before.shape[1], -1, -1), multiplied.permute(1, 2, 0))
    of_gates = _gate_gradients(gates, from_state, backprops.flatten(0, -3).permute(1, 2, 0))
    of_gates = of_gates.flatten(0, 1).T.reshape(examples, -1, len(weights))
    products = of_gates.mT @ multiplied.view(examples, -1, weights.shape[1])
    of_input, of_state, of_bias = products.split([from_input.shape[1], layer.width, 1], -1)
    return [of_input, of_state, of_bias[..., 0], of_bias[..., 0]]


def _of_gru(layer: Layer, inputs: Tensor, backprops: Tensor) -> list[Tensor]:
    """By autograd, one example at a time. Only long windows use a GRU, and lose little by it."""
    weights = list(layer.parameters())
    with torch.enable_grad():
        each = [
            torch.autograd.grad(layer.run(its, weights), weights, its_backprops)
            for its, its_backprops in zip(inputs, backprops, strict=True)
        ]
    return list(map(torch.stack, zip(*each, strict=True)))


@register_grad_sampler(Layer)  # type: ignore[untyped-decorator]
def _of_layer(layer: Layer, inputs: list[Tensor], backprops: Tensor) -> Samples:
    """Takes [examples, rows, steps, units], where an example is all of a day's rows."""
    found = (_of_lstm if layer.is_lstm else _of_gru)(layer, inputs[0], backprops)
    return dict(zip(layer.parameters(), found, strict=True))
