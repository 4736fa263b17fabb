"""ε from the receipts, by another method than the ledger's."""

from collections import Counter
from functools import cache

from wattshed.protocol.accounting import Charge, Days, covers

GRID_SHARE = 2e-3  # of μ


@cache
def _composed(releases: tuple[tuple[float, int], ...], delta: float) -> float:
    """Of so many Gaussian releases at each ratio of noise to sensitivity."""
    import dp_accounting  # slow to load

    size = sum(count / ratio**2 for ratio, count in releases) ** 0.5
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=GRID_SHARE * size)
    for ratio, count in releases:
        accountant.compose(dp_accounting.GaussianDpEvent(ratio), count)
    return float(accountant.get_epsilon(delta))


def recomputed_epsilon(charges: list[Charge], days: Days, delta: float) -> float:
    """By dp-accounting's privacy loss distributions, which share no formula with the ledger."""
    counts = Counter[float]()
    for one in charges:
        counts[one.sigma / one.sensitivity] += one.steps * covers(one.days, days)
    return _composed(tuple(sorted((+counts).items())), delta) if +counts else 0.0
