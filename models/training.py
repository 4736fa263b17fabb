"""Gradient steps. Training knows nothing of federation, nor of either task."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

EXAMPLES_AT_ONCE = 96  # bounds memory, whatever the batch size
MAX_GRADIENT_NORM = 1.0
MIN_MUON_SIDE = 16


def _optimizers(parameters: list[nn.Parameter], name: str) -> list[torch.optim.Optimizer]:
    if name == "sgd":
        return [torch.optim.SGD(parameters)]
    if name == "adam":
        return [torch.optim.Adam(parameters, fused=True)]
    # Muon learns more from each batch than Adam, but only suits the matrices of inner layers.
    inner = [one for one in parameters if one.ndim == 2 and min(one.shape) >= MIN_MUON_SIDE]
    rest = [one for one in parameters if not any(one is matrix for matrix in inner)]
    muon = torch.optim.Muon(inner, weight_decay=0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw")
    return [muon, *_optimizers(rest, "adam")]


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
    optimizers = _optimizers(parameters, optimizer_name)
    total_loss = 0.0
    for rate, batch in zip(rates, batches, strict=False):
        network.zero_grad()
        for piece in zip(*(torch.split(part, EXAMPLES_AT_ONCE) for part in batch), strict=True):
            loss = losses(*piece).sum() / len(batch[0])
            torch.autograd.backward(loss)
            total_loss += loss.item()
        if optimizer_name != "sgd":  # unclipped, so that averaged steps equal the pooled step
            torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
    return total_loss / max(len(rates), 1)
