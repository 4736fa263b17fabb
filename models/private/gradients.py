"""One gradient for each day: from the fused layers, and Opacus's per-example rules for the rest."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.grad_sample import register_grad_sampler
from torch import Tensor, nn

from wattshed.models.fused.networks import fused
from wattshed.models.fused.tally import Tally
from wattshed.protocol.tensors import Array


class _OpenGRU(nn.Module):
    """One layer, whose parameters it shares. Opacus refuses torch's own."""

    def __init__(self, stock: nn.GRU) -> None:
        super().__init__()
        self.width = stock.hidden_size
        for name, parameter in stock.named_parameters():
            self.register_parameter(name, parameter)

    def run(self, inputs: Tensor, weights: list[Tensor]) -> Tensor:
        start = inputs.new_zeros(1, len(inputs), self.width)
        return torch.gru(inputs, start, weights, True, 1, 0.0, True, False, True)[0]

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        """Autograd need only reach the inputs: the rule below does the weights."""
        return (self.run(inputs, [one.detach() for one in self.parameters()]),)


@register_grad_sampler(_OpenGRU)  # type: ignore[untyped-decorator]
def _of_gru(layer: _OpenGRU, inputs: list[Tensor], backprops: Tensor) -> dict[Tensor, Tensor]:
    """By autograd, a day at a time. Only long windows use a GRU, and lose little by it."""
    weights: list[Tensor] = list(layer.parameters())
    with torch.enable_grad():
        each = [
            torch.autograd.grad(layer.run(its, weights), weights, its_backprops)
            for its, its_backprops in zip(inputs[0], backprops, strict=True)
        ]
    return dict(zip(weights, map(torch.stack, zip(*each, strict=True)), strict=True))


class _ByDay(GradSampleModule):  # type: ignore[misc]
    """Each layer's rows are examples: one day's after another's, and equally many of each."""

    days = 0

    def rearrange_grad_samples(self, *, module: Any, **options: Any) -> tuple[list[Tensor], Tensor]:
        inputs, backprops = super().rearrange_grad_samples(module=module, **options)
        module.max_batch_len, by_day = self.days, (self.days, -1)
        return [one.unflatten(0, by_day) for one in inputs], backprops.unflatten(0, by_day)


class DayGradients[Network: nn.Module]:
    def __init__(self, network: Network) -> None:
        """For the parameters that require a gradient."""
        self._tally = Tally([one for one in network.parameters() if one.requires_grad])
        self._network = fused(network, self._tally)
        for name, child in self._network.named_children():
            if isinstance(child, nn.GRU):
                setattr(self._network, name, _OpenGRU(child))
        self._unfused: list[Any] = [one for one in self._network.parameters() if one.requires_grad]
        # Not strict: that refuses any buffer, and ours are constants.
        self._hooks = _ByDay(self._network, loss_reduction="sum", strict=False)

    def of(self, losses: Callable[[Network], Tensor], days: int) -> Array:
        """[days, numbers], with the parameters side by side."""
        self._hooks.days = days
        self._tally.begin(days)
        with warnings.catch_warnings():
            # A first layer's input needs no gradient, and Opacus reads only that of its output.
            warnings.filterwarnings("ignore", "Full backward hook is firing")
            losses(self._network).view(days, -1).mean(1).sum().backward()
        for parameter in self._unfused:
            np.copyto(self._tally.of(parameter), parameter.grad_sample.numpy())
            parameter.grad = parameter.grad_sample = None
        return self._tally.release()
