"""Masks that cancel in a group's sum, so that no single answer can be read.

Two members share a stream of random numbers: one adds it, and the other takes it away. This trusts
the analyst to hand out the members' real keys.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from wattshed.protocol.tensors import Array, Tensors

GROUP = "group"  # the question's tensor of public keys
KEY_BYTES = 32
NEIGHBOURS_EACH_WAY = 2
NUMBERS_IN_CACHE = 16_384
UNITS = 2.0**22  # to one, since masks need whole numbers
MAX_SUM = 2.0**62 / UNITS
# Z-scored curves are most of what clustering sends, and small enough to go in half the bits.
NARROW, LARGEST_NARROW = "curves", 32.0


def key_bytes(keys: Array) -> bytes:
    return bytes(keys.astype(np.uint8))


def key_tensor(key: bytes) -> Array:
    """Raises ValueError for a key with which no secret can be agreed."""
    X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(key))
    return np.array(list(key), np.float32)


def require_maskable(values: Array, largest: float) -> None:
    if not max(values.max(initial=0), -values.min(initial=0)) <= largest:
        raise ValueError("The answer is too large to mask.")


def whole_numbers(values: Array, members: int) -> Array:
    require_maskable(values, MAX_SUM / members)
    return np.rint(values * UNITS).astype(np.int64).view(np.uint64)


def masked_type(name: str) -> type:
    return np.uint32 if name == NARROW else np.uint64


def _narrowing(members: int) -> float:
    """So that the largest sum still fits."""
    return min(2.0**30 / (UNITS * members * LARGEST_NARROW), 1)


def real_numbers(total: Array, members: int = 1) -> Array:
    if total.dtype == np.uint32:
        return np.asarray(total.view(np.int32) / (UNITS * _narrowing(members)))
    return np.asarray(total.view(np.int64) / UNITS)


def add_streams(numbers: Array, seeds: Iterable[tuple[bytes, bool]]) -> None:
    """In place. Each seed comes with whether its stream is added, or else taken away."""
    ciphers = [
        (Cipher(algorithms.AES128(seed[-16:]), modes.CTR(bytes(16))).encryptor(), adds)
        for seed, adds in seeds
    ]
    zeros, buffer = memoryview(bytes(8 * NUMBERS_IN_CACHE)), bytearray(8 * NUMBERS_IN_CACHE + 16)
    for first in range(0, len(numbers), NUMBERS_IN_CACHE):
        part = numbers[first : first + NUMBERS_IN_CACHE]
        stream = np.frombuffer(buffer, "<u8", len(part))
        for cipher, adds in ciphers:
            cipher.update_into(zeros[: part.nbytes], buffer)
            (np.add if adds else np.subtract)(part, stream, out=part)


def derived(secret: bytes, purpose: bytes) -> bytes:
    return hashlib.blake2b(purpose, key=secret, digest_size=KEY_BYTES).digest()


class Masker:
    def __init__(self, secret: bytes) -> None:
        self.secret, self._key = secret, X25519PrivateKey.from_private_bytes(secret)
        self.public_key = np.array(list(self._key.public_key().public_bytes_raw()), np.float32)

    def place_in(self, group: Array) -> int | None:
        """None unless the keys all differ and this site's is among them."""
        keys, own = list(map(key_bytes, group)), key_bytes(self.public_key)
        return keys.index(own) if own in keys and len(set(keys)) == len(keys) else None

    def shared_with(self, peer: Array, context: bytes) -> bytes:
        return derived(
            self._key.exchange(X25519PublicKey.from_public_bytes(key_bytes(peer))), context
        )

    def masked(self, answer: Tensors, group: Array, question: bytes) -> Tensors:
        """For a sum that must be over the whole group, however large, or not open at all.

        Members stand in a ring, and each shares streams with its nearest neighbours. `question`
        names what is asked, alike for every member, and is never used twice.
        """
        place, size, names = self.place_in(group), len(group), sorted(answer)
        assert place is not None
        if NARROW in answer:
            require_maskable(answer[NARROW], LARGEST_NARROW)
            answer = answer | {NARROW: answer[NARROW] * _narrowing(size)}
        numbers = whole_numbers(np.concat([answer[name].ravel() for name in names]), size)
        reach, context = (
            range(-NEIGHBOURS_EACH_WAY, NEIGHBOURS_EACH_WAY + 1),
            question + key_bytes(group),
        )
        peers = {(place + step) % size for step in reach} - {place}
        add_streams(numbers, ((self.shared_with(group[n], context), place < n) for n in peers))
        parts = np.split(numbers, np.cumsum([answer[name].size for name in names])[:-1])
        return {
            n: part.reshape(answer[n].shape).astype(masked_type(n))
            for n, part in zip(names, parts, strict=True)
        }
