"""Gradient steps on a CPU. Training knows nothing of federation, nor of either task."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from wattshed.models.fused.adam import adam_step
from wattshed.models.fused.networks import fused
from wattshed.models.fused.tally import Tally
from wattshed.models.weights import as_one_vector
from wattshed.protocol.tensors import Array

EXAMPLES_AT_ONCE = 96  # bounds memory, whatever the batch size


class Gradients[Network: nn.Module]:
    """Of a network's mean loss, by autograd around the fused layers."""

    def __init__(self, network: Network) -> None:
        self._tally = Tally(list(network.parameters()))
        self._tally.begin(1)
        self._network = fused(network, self._tally)
        for parameter in self._network.parameters():
            parameter.grad = torch.from_numpy(self._tally.of(parameter)[0])

    def of(self, losses: Callable[..., Tensor], batch: Sequence[Tensor]) -> tuple[float, Array]:
        """A batch is tensors with one row per example. `losses(network, *batch)` gives one each."""
        self._tally.begin(1)
        mean_loss = 0.0
        for piece in zip(*(torch.split(part, EXAMPLES_AT_ONCE) for part in batch), strict=True):
            loss = losses(self._network, *piece).sum() / len(batch[0])
            torch.autograd.backward(loss)
            mean_loss += loss.item()
        return mean_loss, self._tally.rows[0]


def descend[Batch](
    weights: Array,
    loss_and_gradient: Callable[[Batch], tuple[float, Array]],
    batches: Iterable[Batch],
    rates: Sequence[float],
    optimizer_name: str = "adam",
) -> float:
    """Take one step for each learning rate, and return the mean loss."""
    moments, total_loss = np.zeros((2, len(weights)), np.float32), 0.0
    for step, (rate, batch) in enumerate(zip(rates, batches, strict=False), 1):
        loss, gradient = loss_and_gradient(batch)
        total_loss += loss
        if optimizer_name == "adam":
            adam_step(weights, gradient, moments, rate, step)
        else:  # unclipped, so that averaged steps equal the pooled step
            weights -= np.float32(rate) * gradient
    return total_loss / max(len(rates), 1)


def train[Network: nn.Module](
    network: nn.Module,
    losses: Callable[..., Tensor],
    batches: Iterable[Sequence[Tensor]],
    rates: Sequence[float],
    optimizer_name: str = "adam",
) -> float:
    weights, gradients = as_one_vector(list(network.parameters())), Gradients(network)
    return descend(weights, lambda one: gradients.of(losses, one), batches, rates, optimizer_name)
