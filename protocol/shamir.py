"""Shamir's secret sharing. A holder is named by its place in the group, from 0."""

import hashlib
import math
from collections.abc import Sequence

PRIME = 2**255 - 19
SECRET_BYTES = 32


def number_of(data: bytes) -> int:
    return int.from_bytes(data) % PRIME


def bytes_of(number: int) -> bytes:
    return number.to_bytes(SECRET_BYTES)


def shares_of(secret: int, *, needed: int, holders: int, seed: bytes) -> list[int]:
    """`seed` is secret, and serves no other sharing. The same one gives the same shares again."""
    random, size = hashlib.shake_256(seed).digest(2 * SECRET_BYTES * needed), 2 * SECRET_BYTES
    coefficients = [number_of(random[n * size :][:size]) for n in range(1, needed)]
    shares = []
    for point in range(1, holders + 1):
        value = 0
        for coefficient in coefficients:
            value = (value + coefficient) * point
        shares.append((value + secret) % PRIME)
    return shares


def recovery_weights(holders: Sequence[int]) -> list[int]:
    """A secret is the sum of these holders' shares times these, if the holders are enough."""
    return [
        math.prod((other + 1) * pow(other - one, -1, PRIME) for other in holders if other != one)
        % PRIME
        for one in holders
    ]
