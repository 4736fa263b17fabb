"""Signed, encrypted letters over a relay. A letter's key is `recipient/box/sender_serial`."""

import json
import logging
import secrets
import time
from pathlib import Path

from wattshed.protocol.files import write_whole
from wattshed.protocol.relay import MAX_MESSAGE_BYTES, Relay, sender_of
from wattshed.protocol.syft.identity import Identity, PublicKey

LETTERS_KEPT_ASIDE = 20

log = logging.getLogger(__name__)


class Mailbox:
    def __init__(self, identity: Identity, relay: Relay, folder: Path) -> None:
        self.identity = identity
        self.address = identity.address
        self.relay = relay
        self._aside = folder / "set-aside"
        self._pinned = folder / "peer-keys"
        self._keys: dict[str, PublicKey] = {}

    def publish_key(self) -> None:
        key, public_key = f"{self.address}/key", self.identity.public_key()
        if self.relay.get(key) != public_key:
            self.relay.put(key, public_key)

    def key_of(self, peer: str) -> PublicKey:
        if peer not in self._keys:
            pinned = self._pinned / f"{peer}.json"
            published = pinned.read_bytes() if pinned.exists() else self.relay.get(f"{peer}/key")
            self._keys[peer] = PublicKey(peer, published or b"")
        return self._keys[peer]

    def pin(self, peer: str) -> None:
        """Keep an enrolled peer's key here, so that it does not depend on the relay again."""
        write_whole(self._pinned / f"{peer}.json", json.dumps(self.key_of(peer).document).encode())

    def unpin(self, peer: str) -> None:
        self._keys.pop(peer, None)
        for path in (self._pinned / f"{peer}.json", *self._aside.glob(f"*_{peer}")):
            path.unlink(missing_ok=True)

    def seal(self, recipient: str, plaintext: bytes) -> bytes:
        return self.identity.seal(self.key_of(recipient), plaintext)

    def post(self, recipient: str, box: str, envelope: bytes, serial: str | None = None) -> str:
        """Put a sealed letter on the relay. One with the same `serial` is replaced."""
        serial = serial or f"{time.time_ns():020}-{secrets.token_hex(4)}"
        key = f"{recipient}/{box}/{self.address}_{serial}"
        self.relay.put(key, envelope)
        return key

    def send(self, recipient: str, box: str, plaintext: bytes, serial: str | None = None) -> str:
        return self.post(recipient, box, self.seal(recipient, plaintext), serial)

    def waiting(self, box: str, sender: str | None = None) -> list[str]:
        """Keys of the letters in a box, each sender's oldest first."""
        keys = self.relay.list(f"{self.address}/{box}")
        return [key for key in keys if sender in (None, sender_of(key))]

    def wait(self, box: str, timeout_s: float) -> bool:
        return self.relay.wait(f"{self.address}/{box}", timeout_s)

    def read(self, key: str) -> bytes:
        """Raises ValueError, with the cause, for anything but a whole letter from its sender."""
        return self.unseal(sender_of(key), self.relay.get(key))

    def unseal(self, sender: str, envelope: bytes | None) -> bytes:
        if envelope is None:
            raise ValueError("it was withdrawn")
        if len(envelope) > MAX_MESSAGE_BYTES:
            raise ValueError(f"it is over {MAX_MESSAGE_BYTES // 2**20} MB")
        return self.identity.unseal(self.key_of(sender), envelope)

    def discard_all(self, recipient: str, box: str, starting: str) -> None:
        """The letters whose name, the sender's address and a serial, starts so."""
        for key in self.relay.list(f"{recipient}/{box}"):
            if key.rpartition("/")[2].startswith(starting):
                self.relay.delete(key)

    def discard(self, key: str) -> None:
        self.relay.delete(key)

    def set_aside(self, key: str, cause: object) -> None:
        """Take a bad letter off the relay, so that it blocks nothing, and keep it for a while."""
        if (envelope := self.relay.get(key)) is None:
            return
        write_whole(self._aside / f"{time.time_ns()}_{sender_of(key)[:64]}", envelope)
        for old in sorted(self._aside.glob("[0-9]*"))[:-LETTERS_KEPT_ASIDE]:
            old.unlink(missing_ok=True)
        self.relay.delete(key)
        log.warning(
            "Set aside a message from %.8s because %s. If that repeats, tell the sender.",
            sender_of(key),
            cause,
        )
