"""Exact accounting for Gaussian releases, by μ = sensitivity / standard deviation.

Releases that read the same date compose by adding μ² (Dong, Roth and Su 2022).
"""

import math
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

HALVINGS = 100
ERFC_UNDERFLOW = 35.0


class Days(NamedTuple):
    """Both ends are included."""

    first: date
    last: date

    @property
    def length(self) -> int:
        return (self.last - self.first).days + 1

    def __str__(self) -> str:
        return f"{self.first} to {self.last}"


class Charge(BaseModel):
    """Gaussian noise of `sigma`, `steps` times over, on sums that a day moves by `sensitivity`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    days: Days
    sensitivity: float = Field(gt=0)
    sigma: float = Field(gt=0)
    steps: int = Field(ge=1)

    @property
    def mu_squared(self) -> float:
        return self.steps * (self.sensitivity / self.sigma) ** 2


def _log_tail(z: float) -> float:
    """Of the standard normal, above z."""
    if z < ERFC_UNDERFLOW:
        return math.log(math.erfc(z / math.sqrt(2)) / 2)
    return -z * z / 2 - math.log(z * math.sqrt(2 * math.pi)) + math.log1p(-1 / z**2)


def _delta(epsilon: float, mu: float) -> float:
    z = epsilon / mu - mu / 2
    return math.exp(_log_tail(z)) - math.exp(epsilon + _log_tail(z + mu))


def _boundary(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """By halving, so that rounding always errs on the safe side."""
    for _ in range(HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


@lru_cache
def epsilon_of(mu_squared: float, delta: float) -> float:
    if mu_squared <= 0:
        return 0.0
    mu = math.sqrt(mu_squared)
    enough = mu_squared / 2 + mu * math.sqrt(-2 * math.log(delta))
    return _boundary(lambda epsilon: _delta(epsilon, mu) <= delta, enough, 0)


@lru_cache
def mu_squared_of(epsilon: float, delta: float) -> float:
    """The most that stays within this ε and δ."""
    return _boundary(lambda mu: _delta(epsilon, mu) <= delta, 0, epsilon + 10) ** 2


def best_guess_share(mu_squared: float) -> float:
    """How often anyone at all can tell which of two equally likely days was the true one."""
    return 1 - math.exp(_log_tail(math.sqrt(mu_squared) / 2))


def stretches(spans: Iterable[Days]) -> list[Days]:
    """The days that the spans cover, cut wherever one of them begins or ends."""
    distinct = set(spans)
    edges = {one.first for one in distinct} | {one.last + timedelta(1) for one in distinct}
    pieces = [Days(first, end - timedelta(1)) for first, end in pairwise(sorted(edges))]
    return [piece for piece in pieces if any(covers(one, piece) for one in distinct)]


def covers(whole: Days, part: Days) -> bool:
    return whole.first <= part.first and part.last <= whole.last


def mu_squared_on(days: Days, charges: Iterable[Charge]) -> float:
    """On each of these days, which must be one of the charges' `stretches` or lie within one."""
    return math.fsum(one.mu_squared for one in charges if covers(one.days, days))
