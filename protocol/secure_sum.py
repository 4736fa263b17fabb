"""A sum that survives drop-outs, by the double masking of Bonawitz and others (2017).

Each member masks its answer once with every other member and once by itself, and splits each of
those seeds among the group. To open the sum, members give up their shares of the survivors' own
seeds and of the seeds that survivors have with drop-outs, and never both for one member. So an
answer that comes late stays masked.

The paper shares a fresh key, in two exchanges before the answers. Here seeds derive from lasting
keys and are shared themselves, beside the answer, so a sum takes two exchanges instead of four.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wattshed.protocol import shamir
from wattshed.protocol.masking import (
    UNITS,
    Masker,
    add_streams,
    derived,
    key_bytes,
    real_numbers,
    require_maskable,
    whole_numbers,
)
from wattshed.protocol.tensors import Array, Shapes, Tensors, shapes_of

MASKED, SHORT, SEALED, SURVIVORS, SHARES = "masked", "short", "sealed", "survivors", "shares"
TAG_BYTES = 16
# Squared errors in watts outgrow one whole number, so all but weights are sent as two.
ONE_PART, HIGH_PART = "change/", 2.0**30
# Where rounds are many and brief, changes go in 32 bits, to about a thousandth before averaging.
SHORTENING = 2.0**-12

Layout = dict[str, tuple[tuple[int, ...], type]]


def survivors_needed(members: int, min_group: int) -> int:
    return max(members - members // 3, min_group)


def _parts(name: str) -> int:
    return 1 if name.startswith(ONE_PART) else 2


def _length(shape: tuple[int | None, ...]) -> int:
    return math.prod(filter(None, shape))


def _as_vector(answer: Tensors) -> Array:
    parts: list[Array] = []
    for name in sorted(answer):
        values = answer[name].ravel()
        parts += [values] if _parts(name) == 1 else np.divmod(values.astype(float), HIGH_PART)
    return np.concat(parts)


def _as_tensors(vector: Array, shapes: Shapes) -> Tensors:
    names = sorted(shapes)
    ends = np.cumsum([_parts(name) * _length(shapes[name]) for name in names])
    tensors = {}
    for name, part in zip(names, np.split(vector, ends[:-1]), strict=True):
        values = part if _parts(name) == 1 else [HIGH_PART, 1] @ part.reshape(2, -1)
        tensors[name] = values.reshape(tuple(filter(None, shapes[name])))
    return tensors


def _sealed_shape(members: int) -> tuple[int, int]:
    return members, members * shamir.SECRET_BYTES + TAG_BYTES


def _short_length(shapes: Shapes, short: bool) -> int:
    """Changes come first in the vector."""
    return sum(_length(shape) for name, shape in shapes.items() if short and _parts(name) == 1)


def masked_layout(shapes: Shapes, members: int, short: bool = False) -> Layout:
    length = sum(_parts(name) * _length(shape) for name, shape in shapes.items())
    return {
        SHORT: ((count := _short_length(shapes, short),), np.uint32),
        MASKED: ((length - count,), np.uint64),
        SEALED: (_sealed_shape(members), np.uint8),
    }


def opening_layout(members: int) -> Layout:
    return {SURVIVORS: ((members,), np.bool_), SEALED: (_sealed_shape(members), np.uint8)}


def shares_layout(members: int) -> Layout:
    return {SHARES: ((members, members, shamir.SECRET_BYTES), np.uint8)}


def fits(tensors: Tensors, layout: Layout) -> bool:
    return {name: (one.shape, one.dtype.type) for name, one in tensors.items()} == layout


def _revealed(survivors: Array) -> Array:
    """[members, members]: which of each member's seeds open the sum. Its own is on the diagonal."""
    return np.asarray(survivors[:, None] & (~survivors | np.eye(len(survivors), dtype=bool)))


class Member:
    """One site in one sum. All that it sends follows from its key, the question and the group."""

    def __init__(self, masker: Masker, group: Array, question: bytes, min_group: int) -> None:
        place = masker.place_in(group)
        assert place is not None
        self.masker, self.group, self.place = masker, group, place
        self.context = question + key_bytes(group)
        self.needed = survivors_needed(len(group), min_group)

    @cached_property
    def _shared(self) -> list[bytes]:
        """With each member. The one with itself, only this site can work out."""
        return [self.masker.shared_with(peer, self.context) for peer in self.group]

    def _cipher(self, peer: int) -> AESGCM:
        return AESGCM(derived(self._shared[peer], b"shares"))

    def masked(self, answer: Tensors, short: bool = False) -> Tensors:
        size, place = len(self.group), self.place
        seeds = [shamir.number_of(derived(shared, b"mask")) for shared in self._shared]
        vector, count = _as_vector(answer), _short_length(shapes_of(answer), short)
        vector[:count] *= SHORTENING
        require_maskable(vector[:count], 2.0**30 / UNITS / size)
        numbers = whole_numbers(vector, size)
        add_streams(numbers, ((shamir.bytes_of(one), place <= n) for n, one in enumerate(seeds)))
        shares = [
            shamir.shares_of(
                seed,
                needed=self.needed,
                holders=size,
                seed=derived(self._shared[place], b"split %d" % n),
            )
            for n, seed in enumerate(seeds)
        ]
        sealed = [
            self._cipher(holder).encrypt(
                place.to_bytes(12), b"".join(map(shamir.bytes_of, its)), None
            )
            for holder, its in enumerate(zip(*shares, strict=True))
        ]
        return {
            SHORT: numbers[:count].astype(np.uint32),
            MASKED: numbers[count:],
            SEALED: np.frombuffer(b"".join(sealed), np.uint8).reshape(size, -1),
        }

    def shares(self, opening: Tensors) -> Tensors:
        """Raises ValueError unless enough survivors, this one included, truly sent shares."""
        size = len(self.group)
        if not fits(opening, opening_layout(size)):
            raise ValueError("it is not a call to open this sum")
        survivors = opening[SURVIVORS].view(np.uint8) != 0
        if survivors.sum() < self.needed or not survivors[self.place]:
            raise ValueError("too few survive")
        held = np.zeros(shares_layout(size)[SHARES][0], np.uint8)
        for sender in np.flatnonzero(survivors).tolist():
            try:
                its = self._cipher(sender).decrypt(
                    sender.to_bytes(12), bytes(opening[SEALED][sender]), None
                )
            except InvalidTag:
                raise ValueError("a survivor's shares are not its own") from None
            held[sender] = np.frombuffer(its, np.uint8).reshape(size, -1)
        return {SHARES: held * _revealed(survivors)[..., None]}


class Sum:
    """The analyst's side of one group's sum."""

    def __init__(self, members: int, min_group: int, shapes: Shapes, short: bool = False) -> None:
        self.needed, self.shapes = survivors_needed(members, min_group), shapes
        self.survivors = np.zeros(members, bool)
        self._numbers = np.zeros(masked_layout(shapes, members)[MASKED][0], np.uint64)
        self._short_length = _short_length(shapes, short)
        self._sealed = np.zeros((members, *_sealed_shape(members)), np.uint8)

    @property
    def can_open(self) -> bool:
        return bool(self.survivors.sum() >= self.needed)

    def add(self, place: int, reply: Tensors) -> None:
        self._numbers[: self._short_length] += reply[SHORT]
        self._numbers[self._short_length :] += reply[MASKED]
        self._sealed[place], self.survivors[place] = reply[SEALED], True

    def opening_for(self, place: int) -> Tensors:
        return {SURVIVORS: self.survivors, SEALED: self._sealed[:, place]}

    def opened(self, replies: Mapping[int, Tensors]) -> Tensors | None:
        """The survivors' sum, if enough of them gave their shares."""
        if len(replies) < self.needed:
            return None
        holders = sorted(replies)[: self.needed]
        weights, numbers = shamir.recovery_weights(holders), self._numbers.copy()

        def seed(sender: int, peer: int) -> bytes:
            shares = (shamir.number_of(bytes(replies[n][SHARES][sender, peer])) for n in holders)
            return shamir.bytes_of(
                sum(map(int.__mul__, weights, shares, strict=True)) % shamir.PRIME
            )

        pairs = np.argwhere(_revealed(self.survivors)).tolist()
        add_streams(numbers, ((seed(sender, peer), sender > peer) for sender, peer in pairs))
        vector, count = real_numbers(numbers), self._short_length
        vector[:count] = numbers[:count].astype(np.int32) / UNITS / SHORTENING
        return _as_tensors(vector, self.shapes)
