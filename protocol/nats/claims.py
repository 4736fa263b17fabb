"""NATS's keys, and the signed claims by which its server knows who may do what."""

import base64
import hashlib
import json
import secrets
import time
from collections.abc import Iterable
from typing import Any

import nkeys

UNLIMITED = {"subs": -1, "data": -1, "payload": -1}
FOR_EVER_S = 2**33
CONNECTIONS = {"imports": -1, "exports": -1, "conn": -1, "leaf": 0}
STORAGE = {"disk_storage": -1, "streams": -1, "consumer": -1}
KINDS = {
    "operator": nkeys.PREFIX_BYTE_OPERATOR,
    "account": nkeys.PREFIX_BYTE_ACCOUNT,
    "user": nkeys.PREFIX_BYTE_USER,
}


def new_seed(kind: str) -> str:
    return str(nkeys.encode_seed(secrets.token_bytes(32), KINDS[kind]).decode())


def public_key(seed: str) -> str:
    return str(nkeys.from_seed(seed.encode()).public_key.decode())


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def signature(seed: str, text: str) -> str:
    return _base64(nkeys.from_seed(seed.encode()).sign(text.encode()))


def _jwt(kind: str, seed: str, signer: str, claims: dict[str, Any], issued_s: int = 1) -> str:
    body = {
        "iat": issued_s,
        "iss": public_key(signer),
        "sub": public_key(seed),
        "nats": claims | {"type": kind, "version": 2},
    }
    body["jti"] = hashlib.sha256(json.dumps(body).encode()).hexdigest()[:16]
    parts = {"typ": "JWT", "alg": "ed25519-nkey"}, body
    signed = ".".join(_base64(json.dumps(one, separators=(",", ":")).encode()) for one in parts)
    return f"{signed}.{signature(signer, signed)}"


def operator_jwt(seed: str, system_seed: str) -> str:
    return _jwt("operator", seed, seed, {"system_account": public_key(system_seed)})


def system_jwt(seed: str, operator_seed: str) -> str:
    return _jwt("account", seed, operator_seed, {"limits": UNLIMITED | CONNECTIONS})


def account_jwt(seed: str, operator_seed: str, withdrawn: Iterable[str] = ()) -> str:
    """The server keeps the one issued last, so the first is dated before any other."""
    revoked = dict.fromkeys(withdrawn, FOR_EVER_S)
    claims = {"limits": UNLIMITED | CONNECTIONS | STORAGE, "revocations": revoked}
    return _jwt("account", seed, operator_seed, claims, int(time.time()) if revoked else 1)


def user_jwt(seed: str, account_seed: str, slot: str | None = None) -> str:
    """With a slot, it opens that alone."""
    if slot is None:
        return _jwt("user", seed, account_seed, UNLIMITED)
    calls = ("STREAM.INFO", "STREAM.PURGE")
    publish = [f"$JS.API.{call}.{slot}" for call in calls]
    publish += [f"$JS.API.DIRECT.GET.{slot}.>", f"{slot}.>", f"news.{slot}.*.gone"]
    subscribe = [f"news.{slot}.>", f"inbox.{slot}.>"]
    allowed = {"pub": {"allow": publish}, "sub": {"allow": subscribe}, "subs": 16}
    return _jwt("user", seed, account_seed, UNLIMITED | allowed)
