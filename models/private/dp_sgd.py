"""DP-SGD over all of a plan's training days, on Opacus's optimizer with the site's own noise."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import torch
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn

from wattshed.models.private.gradients import DayGradients
from wattshed.models.private.noise import noised, unit_sum
from wattshed.models.private.trained import trained_names
from wattshed.models.schedule import decayed
from wattshed.models.weights import as_one_vector, load_weights, weights_of
from wattshed.protocol.guarantee import sigma_of, training_days
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.tensors import Array, Tensors
from wattshed.protocol.updates import make_update

GRADIENT_NUMBERS_AT_ONCE = 8_000_000
# Opacus takes norms in single precision, which over millions of numbers can fall short by 0.1%.
NUMBERS_IN_A_NORM = 2**15


def step_rate(plan: AnyPlan, step: int) -> float:
    """If all days agreed, the first step would be `learning_rate` long, whatever the clip."""
    assert plan.dp_sgd is not None
    return decayed(plan.dp_sgd.learning_rate, step / plan.training.rounds) / plan.dp_sgd.clip


class _Descent:
    """What Opacus asks of an optimizer. Any of torch's own would load its slow compiler."""

    def __init__(self, pieces: list[Any], rate: float) -> None:
        self.pieces, self.rate, self.param_groups = pieces, rate, [{"params": pieces}]

    def step(self) -> None:
        for piece in self.pieces:
            piece.data.sub_(piece.grad, alpha=self.rate)

    def zero_grad(self, set_to_none: bool) -> None:
        for piece in self.pieces:
            piece.grad = None


class OwnNoise(DPOptimizer):  # type: ignore[misc]
    def add_noise(self) -> None:
        for parameter in self.params:
            sigma = self.noise_multiplier * self.max_grad_norm
            parameter.grad = torch.from_numpy(noised(parameter.summed_grad.numpy(), sigma))


class ByDay[Network: nn.Module](ABC):
    """A task's days. What it works out for one day may read only that day and its context."""

    days_at_once: int  # bounds memory
    has_meters = True  # for anything at all, going by the site's public column names

    def __init__(self, plan: AnyPlan, network: Network) -> None:
        assert plan.dp_sgd is not None
        self.plan, self.settings, self.network = plan, plan.dp_sgd, network
        self.days = training_days(plan).length
        self.trained = trained_names(plan, dict(network.named_parameters()))
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(name in self.trained)
        self.vector = as_one_vector([one for one in network.parameters() if one.requires_grad])

    @abstractmethod
    def losses(self, network: Network, days: range, step: int) -> Tensor:
        """Equally many for each day in turn, a missing one too, each from a row of its own."""

    @abstractmethod
    def errors(self, weights: Tensors) -> Array:
        """[days, 2], taking these as the test days: the model's error, and the baseline's."""

    def teaches(self, name: str) -> bool:
        """Whether this site has the meters for a tensor, going by its public column names."""
        return True

    @cached_property
    def _gradients(self) -> DayGradients[Network]:
        return DayGradients(self.network)

    def gradients_of(self, days: range, step: int) -> Array:
        """[days, numbers]"""
        return self._gradients.of(partial(self.losses, days=days, step=step), len(days))

    def gradients(self, step: int) -> Iterator[tuple[range, Tensor]]:
        """Each day's, before clipping, some days at a time. Always finite."""
        size = max(min(self.days_at_once, GRADIENT_NUMBERS_AT_ONCE // len(self.vector)), 1)
        for first in range(0, self.days, size):
            days = range(first, min(first + size, self.days))
            yield days, torch.from_numpy(self.gradients_of(days, step)).nan_to_num_(0, 0, 0)

    def update(self, weights: Tensors, round_number: int) -> Tensors:
        """All sites weigh the same, and no loss is told: sizes and losses come from readings."""
        load_weights(self.network, weights)
        clip, step = self.settings.clip, round_number - 1
        weights_in_pieces = torch.from_numpy(self.vector).split(NUMBERS_IN_A_NORM)
        pieces: list[Any] = [nn.Parameter(one) for one in weights_in_pieces]
        optimizer = OwnNoise(
            _Descent(pieces, step_rate(self.plan, step)),
            noise_multiplier=sigma_of(self.plan, "train") / clip,
            max_grad_norm=clip,
            expected_batch_size=self.days,
        )
        for days, gradients in self.gradients(step):
            for piece, its in zip(pieces, gradients.split(NUMBERS_IN_A_NORM, 1), strict=True):
                piece.grad_sample = its
            optimizer.signal_skip_step(days.stop < self.days)
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
        sizes = {name: int(self.teaches(name)) for name in self.trained}
        return make_update(weights, weights_of(self.network), sizes)

    def score(self, weights: Tensors) -> Array:
        """Each day counts alike: its two errors are scaled together to a length of one."""
        return noised(unit_sum(self.errors(weights)), sigma_of(self.plan, "score"))
