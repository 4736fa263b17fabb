"""Keys, and addresses that vouch for them.

Syft trusts a peer's key on first use. Here an address *is* the fingerprint of its key, so the
relay cannot pass off another key as a peer's, on first use or later.
"""

import base64
import hmac
import json
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import syft_crypto_python as crypto
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import StringConstraints

from wattshed.protocol.errors import InputError
from wattshed.protocol.files import write_whole

FINGERPRINT_DIGITS = 32
DOMAIN = "peer.wattshed"  # Syft wants e-mail addresses; nothing is ever sent to this one
Address = Annotated[
    str, StringConstraints(pattern=rf"^[0-9a-f]{{{FINGERPRINT_DIGITS}}}@peer\.wattshed$")
]


def fingerprint(address: str) -> str:
    return address.partition("@")[0]


def _address_of(bundle: Any) -> str:
    return f"{bundle.identity_fingerprint()[:FINGERPRINT_DIGITS]}@{DOMAIN}"


class PublicKey:
    def __init__(self, address: str, published: bytes) -> None:
        """Raises ValueError unless these bytes hold the key that the address stands for."""
        try:
            self.document = json.loads(published)
            self.bundle = crypto.SyftPublicKeyBundle.from_did_document(self.document)
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError("the key on the relay is missing or damaged") from error
        if _address_of(self.bundle) != address:
            raise ValueError("the key on the relay does not match the fingerprint")
        self.address = address

    def has_signed(self, purpose: str, digest: str, signature: str) -> bool:
        key = Ed25519PublicKey.from_public_bytes(bytes(self.bundle.identity_key_bytes))
        try:
            key.verify(bytes.fromhex(signature), f"{purpose} {digest}".encode())
        except InvalidSignature, ValueError:
            return False
        return True


class Identity:
    """One party's private keys, kept in Syft's key file format and readable by nobody else."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._keys = crypto.SyftPrivateKeys.from_jwks(json.loads(path.read_bytes())["keys_jwk"])
        except ValueError, KeyError, TypeError:
            raise InputError(f"{path} is damaged. Restore it from a backup.") from None
        self.address = _address_of(self._keys.to_public_bundle())

    @classmethod
    def create(cls, path: Path) -> Self:
        keys = crypto.SyftRecoveryKey.generate().derive_keys()
        stored = {"email": _address_of(keys.to_public_bundle()), "keys_jwk": keys.to_jwks()}
        write_whole(path, json.dumps(stored).encode())
        return cls(path)

    def secret_for(self, purpose: str) -> bytes:
        """32 bytes that only this party can work out, and that reveal nothing of its keys."""
        return hmac.digest(self.path.read_bytes(), purpose.encode(), "sha256")

    @cached_property
    def _signing_key(self) -> Ed25519PrivateKey:
        secret = self._keys.to_jwks()["identity_key"]["d"]
        return Ed25519PrivateKey.from_private_bytes(base64.urlsafe_b64decode(f"{secret}="))

    def sign(self, purpose: str, digest: str) -> str:
        """With the key that the address is the fingerprint of."""
        return self._signing_key.sign(f"{purpose} {digest}".encode()).hex()

    def public_key(self) -> bytes:
        document = self._keys.to_public_bundle().to_did_document(f"did:syft:{self.address}")
        return json.dumps(document, sort_keys=True).encode()

    def seal(self, recipient: PublicKey, plaintext: bytes) -> bytes:
        """Sign and encrypt, as a Syft envelope."""
        recipients = [crypto.EncryptionRecipient(recipient.address, recipient.bundle)]
        return bytes(crypto.encrypt_message(self.address, self._keys, recipients, plaintext))

    def unseal(self, sender: PublicKey, envelope: bytes) -> bytes:
        try:
            parsed = crypto.parse_envelope(envelope)
            crypto.verify_envelope_signature(parsed, sender.bundle.identity_key_bytes)
            return bytes(crypto.decrypt_message(self.address, self._keys, sender.bundle, parsed))
        except ValueError as error:
            raise ValueError("it is damaged, or not signed by its sender") from error
