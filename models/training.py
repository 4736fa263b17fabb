"""Gradient steps. Training knows nothing of federation, nor of either task."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

EXAMPLES_AT_ONCE = 96  # bounds memory, whatever the batch size
MAX_GRADIENT_NORM = 1.0


def train(
    network: nn.Module,
    losses: Callable[..., Tensor],
    batches: Iterable[Sequence[Tensor]],
    rates: Sequence[float],
    *,
    optimizer_name: str,
) -> float:
    """Take one step for each learning rate, and return the mean loss.

    A batch is tensors with one row per example, from which `losses` gives one loss each.
    """
    parameters = list(network.parameters())
    adaptive = optimizer_name == "adam"
    optimizer = (
        torch.optim.Adam(parameters, fused=True) if adaptive else torch.optim.SGD(parameters)
    )
    total_loss = 0.0
    for rate, batch in zip(rates, batches, strict=False):
        optimizer.zero_grad()
        for piece in zip(*(torch.split(part, EXAMPLES_AT_ONCE) for part in batch), strict=True):
            loss = losses(*piece).sum() / len(batch[0])
            torch.autograd.backward(loss)
            total_loss += loss.item()
        if adaptive:  # SGD stays unclipped, so that averaged steps equal the pooled step
            torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=True)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
    return total_loss / max(len(rates), 1)
