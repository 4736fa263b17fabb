"""What an attacker's right guesses prove about ε (Steinke, Nasr and Jagielski 2023)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom, rankdata

from wattshed.lab.audit.membership import Guesses

SHARES_GUESSED = (0.1, 0.4, 1.0)  # the surest guesses are right more often, and fewer prove less
MOST_EPSILON = 30.0


def chance_of(right: int, guesses: int, canaries: int, epsilon: float, delta: float) -> float:
    """The most that any (ε, δ)-private training could give so many right guesses: corollary 5.4."""
    at_least = binom.sf(np.arange(right, -1, -1) - 1, guesses, expit(epsilon))
    slope = ((at_least[1:] - at_least[0]) / np.arange(1, right + 1)).max(initial=0)
    return float(at_least[0] + 2 * canaries * delta * slope)


def bound_from(right: int, guesses: int, canaries: int, delta: float, doubt: float) -> float:
    def excess(epsilon: float) -> float:
        return chance_of(right, guesses, canaries, epsilon, delta) - doubt

    return float(brentq(excess, 0, MOST_EPSILON)) if excess(0) < 0 else 0.0


def epsilon_lower_bound(found: Guesses, delta: float, confidence: float) -> float:
    """The best over a few numbers of guesses, each of which gets its share of the doubt."""
    right = ((found.beliefs > 0) == found.truths)[np.argsort(-np.abs(found.beliefs))]
    doubt, counts = (
        (1 - confidence) / len(SHARES_GUESSED),
        [round(one * len(right)) for one in SHARES_GUESSED],
    )
    return max(bound_from(int(right[:n].sum()), n, len(right), delta, doubt) for n in counts)


def area_under_curve(found: Guesses) -> float | None:
    """The chance that a day which is there gets a higher belief than one which is not."""
    there, absent = int(found.truths.sum()), int((~found.truths).sum())
    if not there * absent:
        return None
    return float((rankdata(found.beliefs)[found.truths].mean() - (there + 1) / 2) / absent)
