"""An LSTM or GRU that Opacus can see into, and that still runs on torch's fused kernel.

A weight's gradient is that of the gates' inputs times what the weight multiplied, summed over
time. So both products are taken for all steps at once, in plain linear layers that Opacus hooks,
and the kernel is handed the result through an identity matrix.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


def _linear(weight: nn.Parameter, bias: nn.Parameter) -> nn.Linear:
    layer = nn.Linear(1, 1)
    layer.weight, layer.bias = weight, bias
    return layer


class Layer(nn.Module):
    def __init__(self, recurrence: nn.RNNBase, number: int) -> None:
        super().__init__()
        self.kernel = torch.lstm if isinstance(recurrence, nn.LSTM) else torch.gru
        self.from_input, self.from_state = (
            _linear(*(getattr(recurrence, f"{of}_{side}_l{number}") for of in ("weight", "bias")))
            for side in ("ih", "hh")
        )

    def _run(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        recurrent = self.from_state.weight.detach(), self.from_state.bias.detach()
        zeros = inputs.new_zeros(1, len(inputs), recurrent[0].shape[1])
        start = (zeros, zeros) if self.kernel is torch.lstm else zeros
        weights = weight, recurrent[0], bias, recurrent[1]
        return self.kernel(inputs, start, weights, True, 1, 0.0, True, False, True)[0]  # type: ignore[arg-type]

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.no_grad():
            states = self._run(inputs, self.from_input.weight, self.from_input.bias)
        gates, recalled = (
            self.from_input(inputs),
            self.from_state(functional.pad(states, (0, 0, 1, -1))),
        )
        tap = recalled - recalled.detach()  # adds nothing, and takes the gates' gradient
        if self.kernel is torch.gru:  # its reset gate scales what the third gate recalls
            reset = (gates + recalled).detach().chunk(3, -1)[0].sigmoid()
            tap = tap * functional.pad(reset, (2 * reset.shape[-1], 0), value=1.0)
        count = gates.shape[-1]
        return self._run(gates + tap, torch.eye(count), torch.zeros(count))


class OpenRecurrence(nn.Module):
    """Stands in for a batch-first, one-way recurrence, and shares its parameters."""

    def __init__(self, recurrence: nn.RNNBase) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(Layer(recurrence, n) for n in range(recurrence.num_layers)))

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        return (self.layers(inputs),)
