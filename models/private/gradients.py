"""One gradient for each day, from Opacus's per-example rules with a day as the example."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, Generic

from opacus import GradSampleModule
from torch import Tensor, nn

from wattshed.models.private.recurrence import OpenRecurrence
from wattshed.models.weights import Network


def _opened(network: Network) -> Network:
    """A copy with the very same parameters, whose trained recurrences Opacus can see into."""
    opened = copy.deepcopy(network, {id(one): one for one in network.parameters()})
    for parent in list(opened.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.RNNBase) and next(child.parameters()).requires_grad:
                setattr(parent, name, OpenRecurrence(child))
    return opened


class _ByDay(GradSampleModule):  # type: ignore[misc]
    """Each layer's rows are examples: one day's after another's, and equally many of each."""

    days = 0

    def rearrange_grad_samples(self, *, module: Any, **options: Any) -> tuple[list[Tensor], Tensor]:
        inputs, backprops = super().rearrange_grad_samples(module=module, **options)
        module.max_batch_len, by_day = self.days, (self.days, -1)
        return [one.unflatten(0, by_day) for one in inputs], backprops.unflatten(0, by_day)


class DayGradients(Generic[Network]):
    def __init__(self, network: Network) -> None:
        """For the parameters that require a gradient."""
        self.parameters = [one for one in network.parameters() if one.requires_grad]
        self._network = _opened(network)
        # Not strict: that refuses any buffer, and ours are constants.
        self._hooks = _ByDay(self._network, loss_reduction="sum", strict=False)

    def of(self, losses: Callable[[Network], Tensor], days: int) -> list[Tensor]:
        """[days, ...] for each parameter, also left in its `grad_sample`. Always finite."""
        self._hooks.days = days
        for parameter in self.parameters:
            parameter.grad_sample = None  # type: ignore[attr-defined]
        with warnings.catch_warnings():
            # A first layer's input needs no gradient, and Opacus reads only that of its output.
            warnings.filterwarnings("ignore", "Full backward hook is firing")
            losses(self._network).view(days, -1).mean(1).sum().backward()
        samples: list[Tensor] = [one.grad_sample for one in self.parameters]  # type: ignore[attr-defined]
        return [sample.nan_to_num_(0, 0, 0) for sample in samples]
