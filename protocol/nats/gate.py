"""The analyst's powers over a NATS relay: making slots and credentials, and withdrawing them."""

import secrets
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from wattshed.protocol.errors import InputError
from wattshed.protocol.nats import claims
from wattshed.protocol.nats.access import AnalystKey, Login
from wattshed.protocol.nats.link import Declined, Link
from wattshed.protocol.nats.relay import PIECE_BYTES, NatsRelay

MAX_PIECES = 2000  # in a slot, beside those that its quota holds when they are large


class Gate:
    def __init__(self, key: AnalystKey) -> None:
        self.key, self.relay = key, NatsRelay(key.login)
        self.relay.reach({})
        self.relay.make_slot = partial(_make_slot, quota_bytes=key.quota_bytes)

    def new_login(self) -> Login:
        seed, slot = claims.new_seed("user"), secrets.token_hex(16)
        link = self.relay.link
        try:
            link.run(lambda: _make_slot(link, slot, self.key.quota_bytes))
        except Declined as declined:
            raise InputError(
                f"The relay has no room for a site ({declined}). Free its disk."
            ) from None
        jwt = claims.user_jwt(seed, self.key.account_seed, slot)
        return self.key.login.model_copy(update={"seed": seed, "slot": slot, "jwt": jwt})

    def withdraw(self, slots: Collection[str], users: Collection[str]) -> None:
        """`users` are the public keys of all credentials that were ever withdrawn."""
        link, system = self.relay.link, Link(self.key.system)
        for slot in slots:
            with suppress(Declined):
                link.run(partial(link.call, f"$JS.API.STREAM.DELETE.{slot}"))
        jwt = claims.account_jwt(self.key.account_seed, self.key.operator_seed, users)
        try:
            system.run(lambda: system.call("$SYS.REQ.CLAIMS.UPDATE", data=jwt.encode()))
        except Declined as declined:
            raise InputError(
                f"The relay did not take the withdrawal ({declined}). Try again."
            ) from None
        finally:
            system.close()


async def _make_slot(link: Link, slot: str, quota_bytes: int) -> None:
    await link.call(
        f"$JS.API.STREAM.CREATE.{slot}",
        {
            "name": slot,
            "subjects": [f"{slot}.>"],
            "storage": "file",
            "discard": "new",
            "max_bytes": quota_bytes,
            "max_msgs": MAX_PIECES + quota_bytes // PIECE_BYTES,
            "max_msgs_per_subject": 1,
            "allow_direct": True,
            "republish": {
                "src": f"{slot}.*.head",
                "dest": f"news.{slot}.{{{{wildcard(1)}}}}.head",
                "headers_only": True,
            },
        },
    )
