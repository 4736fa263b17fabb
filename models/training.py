"""Gradient steps. Training knows nothing of federation."""

import math
from collections.abc import Iterable, Sequence

import torch

from wattshed.models.batches import Batch
from wattshed.models.networks import Network

EXAMPLES_AT_ONCE = 64  # bounds memory, whatever the batch size
MAX_GRADIENT_NORM = 1.0
FINAL_RATE_SHARE = 0.05


def decayed(rate: float, progress: float) -> float:
    """Cosine decay, as `progress` goes from 0 to 1."""
    remaining = (1 + math.cos(math.pi * progress)) / 2
    return rate * (FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * remaining)


def train(
    network: Network, batches: Iterable[Batch], rates: Sequence[float], *, optimizer_name: str
) -> float:
    """Take one step for each learning rate, and return the mean loss."""
    parameters = list(network.parameters())
    adaptive = optimizer_name == "adam"
    optimizer = (
        torch.optim.Adam(parameters, fused=True) if adaptive else torch.optim.SGD(parameters)
    )
    total_loss = 0.0
    for rate, batch in zip(rates, batches, strict=False):
        optimizer.zero_grad()
        pieces = (torch.split(torch.from_numpy(array), EXAMPLES_AT_ONCE) for array in batch)
        for load_w, appliance_w in zip(*pieces, strict=True):
            loss = network.losses(load_w, appliance_w).sum() / len(batch[0])
            torch.autograd.backward(loss)
            total_loss += loss.item()
        if adaptive:  # SGD stays unclipped, so that averaged steps equal the pooled step
            torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=True)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
    return total_loss / max(len(rates), 1)
