"""An invitation: where the relay is, whose key to expect there, and a credential for one site."""

import base64
import zlib
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from wattshed.protocol.errors import InputError
from wattshed.protocol.nats.access import Login
from wattshed.protocol.receipts import sha256
from wattshed.protocol.syft.identity import Address
from wattshed.protocol.text import Line, format_mismatch

JOINS = "joins"
LEAVES = "leaves"
PREFIX = "wattshed-invitation:"
MAX_INVITATION_BYTES = 16 * 1024


def credential_hash(credential: bytes) -> str:
    return sha256(credential)


def marker_key(analyst: str, credential_sha256: str) -> str:
    """A relay key that names the site that took an invitation, so that a second one is told."""
    return f"{analyst}/invitations/{credential_sha256}"


def leaving_letter(credential_sha256: str) -> bytes:
    """It names the enrolment, so that a replay cannot end a later one."""
    return f"leaving {credential_sha256}".encode()


class Joining(BaseModel):
    """A site's first letter."""

    format: Literal[1] = 1
    credential: str
    mask_key: Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]


class Invitation(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    analyst_name: Line
    analyst: Address
    relay: Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f-\x9f]+$")]
    credential: str
    login: Login | None = None  # for a NATS relay

    @property
    def marker(self) -> str:
        return marker_key(self.analyst, credential_hash(self.credential.encode()))

    def to_text(self) -> str:
        # zlib is here for its checksum, which catches a slip in pasting.
        packed = zlib.compress(self.model_dump_json().encode())
        return PREFIX + base64.b32encode(packed).decode().rstrip("=").lower()

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Line breaks and spaces that a mail program put in do no harm."""
        code = "".join(text.split()).lower().removeprefix(PREFIX)
        unpacker = zlib.decompressobj()
        try:
            packed = base64.b32decode(code + "=" * (-len(code) % 8), casefold=True)
            body = unpacker.decompress(packed, MAX_INVITATION_BYTES)
            return cls.model_validate_json(body if unpacker.eof else b"")
        except (ValueError, zlib.error) as error:
            if isinstance(error, ValidationError) and (mismatch := format_mismatch(error)):
                raise InputError(f"This invitation cannot be used: {mismatch}.") from None
            raise InputError(
                f"This is not a whole invitation. Copy all of it, from '{PREFIX}' on, "
                "or ask the analyst for a new one."
            ) from None
