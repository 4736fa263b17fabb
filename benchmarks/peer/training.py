"""A site's steps in one round, with fused Adam or with Opacus."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

Batch = tuple[Tensor, ...]


class Privacy(NamedTuple):
    clip: float
    sigma: float
    days: int
    days_at_once: int


def adam_steps(network: nn.Module, batches: Iterable[Batch], rates: Sequence[float]) -> float:
    """Gives the mean loss."""
    parameters, total = list(network.parameters()), 0.0
    optimizer = torch.optim.Adam(parameters, fused=True)
    for rate, batch in zip(rates, batches, strict=False):
        optimizer.zero_grad()
        (loss := network(*batch).mean()).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        total += loss.item()
    return total / len(rates)


class PrivateStep:
    """One step on all days, each with one clipped gradient."""

    def __init__(self, network: nn.Module, privacy: Privacy) -> None:
        from opacus.grad_sample import wrap_model  # takes a second to load
        from opacus.optimizers import DPOptimizer

        # Expanded weights are a little quicker than hooks, and functorch is much slower.
        self.network, self.privacy = wrap_model(network, "ew", loss_reduction="sum"), privacy
        self.optimizer = DPOptimizer(
            torch.optim.SGD(network.parameters()),
            noise_multiplier=privacy.sigma / privacy.clip,
            max_grad_norm=privacy.clip,
            expected_batch_size=privacy.days,
        )

    def __call__(self, batch: Batch, rate: float) -> None:
        """The batch has equally many rows for each day, one day after another."""
        a_day, optimizer = len(batch[0]) // self.privacy.days, self.optimizer
        pieces = list(
            zip(*(one.split(a_day * self.privacy.days_at_once) for one in batch), strict=True)
        )
        optimizer.param_groups[0]["lr"] = rate
        for number, piece in enumerate(pieces, 1):
            (self.network(*piece).sum() / a_day).backward()
            for parameter in optimizer.params:
                parameter.grad_sample = parameter.grad_sample.unflatten(0, (-1, a_day)).sum(1)
            optimizer.signal_skip_step(number < len(pieces))
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
