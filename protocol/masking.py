"""Masks that cancel in a group's sum, so that no single answer can be read.

Members stand in a ring, in the order of the keys in the question. Each shares a stream of random
numbers with its nearest neighbours: one of a pair adds it, and the other takes it away. The sum
opens only if every member answers. This trusts the analyst to hand out the members' real keys.
"""

import hashlib

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from wattshed.protocol.tensors import Array, Tensors

GROUP = "group"  # the question's tensor of public keys
KEY_BYTES = 32
NEIGHBOURS_EACH_WAY = 2
UNITS = 2.0**22  # to one, since masks need whole numbers
MAX_SUM = 2.0**62 / UNITS


def _key_bytes(key: Array) -> bytes:
    return bytes(key.astype(np.uint8))


class Masker:
    def __init__(self, secret: bytes) -> None:
        self._key = X25519PrivateKey.from_private_bytes(secret)
        self.public_key = np.array(list(self._key.public_key().public_bytes_raw()), np.float32)

    def place_in(self, group: Array) -> int | None:
        """None unless the keys all differ and this site's is among them."""
        keys = list(map(_key_bytes, group))
        own = _key_bytes(self.public_key)
        return keys.index(own) if own in keys and len(set(keys)) == len(keys) else None

    def _stream(self, peer: Array, context: bytes, count: int) -> Array:
        shared = self._key.exchange(X25519PublicKey.from_public_bytes(_key_bytes(peer)))
        key = hashlib.blake2b(context, key=shared, digest_size=32).digest()
        stream = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor()
        return np.frombuffer(stream.update(bytes(8 * count)), "<u8")

    def masked(self, answer: Tensors, group: Array, question: bytes) -> Tensors:
        """`question` names what is asked, alike for every member, and is never used twice."""
        place, size = self.place_in(group), len(group)
        names = sorted(answer)
        values = np.concat([answer[name].ravel() for name in names])
        if place is None or np.abs(values).max(initial=0) * size > MAX_SUM:
            raise ValueError("The answer is too large to mask, or this site is not in the group.")
        numbers = np.round(values * UNITS).astype(np.int64).view(np.uint64)
        reach = range(-NEIGHBOURS_EACH_WAY, NEIGHBOURS_EACH_WAY + 1)
        for peer in {(place + step) % size for step in reach} - {place}:
            stream = self._stream(group[peer], question + _key_bytes(group), len(numbers))
            (np.add if place < peer else np.subtract)(numbers, stream, out=numbers)
        parts = np.split(numbers, np.cumsum([answer[name].size for name in names])[:-1])
        return {n: part.reshape(answer[n].shape) for n, part in zip(names, parts, strict=True)}


def unmasked(total: Tensors) -> Tensors:
    return {name: tensor.view(np.int64) / UNITS for name, tensor in total.items()}
