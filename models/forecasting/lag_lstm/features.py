"""Small pieces that the network's parts share."""

import torch
from torch import Tensor
from torch.nn import functional

from wattshed.models.forecasting.history import DAY_TYPES, HOLIDAY, SATURDAY, SUNDAY

WIDTH = 32
MIN_NOISE = 0.03  # in a view's standard deviations
CALENDAR_SCALE = 3.0  # large, so that a short study can learn whether months matter

_TYPES = torch.arange(DAY_TYPES)
_KINDS = torch.where(_TYPES < SATURDAY, 0, _TYPES.clamp(max=SUNDAY))  # a holiday is like a Sunday
_ALIKE = [fact[:, None] == fact for fact in (_TYPES, _KINDS, _TYPES >= SATURDAY)]
_PAIRS = torch.stack([*_ALIKE, (_TYPES == HOLIDAY).expand(DAY_TYPES, -1)], -1).float()


def day_pairs(target: Tensor, earlier: Tensor) -> Tensor:
    """[..., 4] from day types: same day, same kind, both free or both not, earlier a holiday."""
    return functional.embedding(target * DAY_TYPES + earlier, _PAIRS.flatten(0, 1))


def known(values: Tensor) -> Tensor:
    """Zero for NaN, and otherwise one. `isfinite().float()` takes over ten times as long."""
    return torch.eq(values, values, out=torch.empty_like(values))


def mean_of_known(values: Tensor, dim: int) -> Tensor:
    return values.nansum(dim) / known(values).sum(dim)


def compressed(values: Tensor) -> Tensor:
    """Near the values while they are small, and like their square root when large."""
    return values * (1 + values.square()).rsqrt().sqrt()
