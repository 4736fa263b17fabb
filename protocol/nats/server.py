"""A relay's folder: the configuration of `nats-server`, which does the serving."""

import ipaddress
import json
import os
import secrets
import shutil
import socket
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ValidationError

from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record, require_empty, write_whole
from wattshed.protocol.nats import claims
from wattshed.protocol.nats.access import AnalystKey, Login

RELAY_FILE = "relay.json"
KEY_FILE = "analyst.key"
CONFIGURATION_FILE = "nats.conf"
PEM = serialization.Encoding.PEM
LASTS = timedelta(days=30 * 365)  # it is pinned in every home, so it cannot be renewed
# Quotas are ceilings, which the server would otherwise set aside in full.
RESERVABLE_BYTES = 2**60


class Settings(Record):
    listens_on: str
    port: int


def _certificate() -> tuple[bytes, bytes]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Wattshed relay")])
    # Valid since long ago, for a site with no clock that has just been switched on.
    builder = x509.CertificateBuilder(
        name,
        name,
        key.public_key(),
        x509.random_serial_number(),
        datetime(1970, 1, 2, tzinfo=UTC),
        now + LASTS,
    )
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(PEM), secret


def _listening_address(host: str) -> str:
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return "0.0.0.0"
    return str(address) if address.is_loopback else "::" if address.version == 6 else "0.0.0.0"


def init_relay(
    folder: Path, host: str, port: int, quota_bytes: int, key_file: Path | None = None
) -> Path:
    """Returns the file for the analyst."""
    require_empty(folder)
    if (key_file := key_file or folder / KEY_FILE).exists():
        raise InputError(f"{key_file} already exists. Give --analyst-key a new file.")
    operator, system, account = map(claims.new_seed, ("operator", "account", "account"))
    certificate, secret = _certificate()

    def login(account_seed: str) -> Login:
        seed = claims.new_seed("user")
        jwt, slot = claims.user_jwt(seed, account_seed), secrets.token_hex(16)
        return Login(
            host=host, port=port, certificate=certificate.decode(), jwt=jwt, seed=seed, slot=slot
        )

    try:
        key = AnalystKey(
            login=login(account),
            system=login(system),
            operator_seed=operator,
            account_seed=account,
            quota_bytes=quota_bytes,
        )
    except ValidationError:
        raise InputError(f"--host cannot be {host!r}. Give a name or an address, alone.") from None
    settings = Settings(listens_on=_listening_address(host), port=port)
    configuration = {
        "host": settings.listens_on,
        "port": port,
        "tls": {"cert_file": "certificate.pem", "key_file": "certificate.key", "timeout": 15},
        "authorization": {"timeout": 30},
        "write_deadline": "120s",
        "ping_interval": "60s",
        "max_payload": 2**19,
        "max_control_line": 8192,
        "jetstream": {"store_dir": "messages", "max_mem": 0, "max_file": RESERVABLE_BYTES},
        "operator": claims.operator_jwt(operator, system),
        "resolver": {"type": "full", "dir": "accounts"},
        "resolver_preload": {
            claims.public_key(system): claims.system_jwt(system, operator),
            claims.public_key(account): claims.account_jwt(account, operator),
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    write_whole(folder / "certificate.pem", certificate)
    write_whole(folder / "certificate.key", secret)
    write_whole(folder / CONFIGURATION_FILE, json.dumps(configuration, indent=1).encode())
    key.save(key_file)
    settings.save(folder / RELAY_FILE)
    return key_file


def _settings(folder: Path) -> Settings:
    if not (folder / RELAY_FILE).is_file():
        raise InputError(f"{folder} is not a relay. Make one with `wattshed relay init`.")
    return Settings.load(folder / RELAY_FILE)


def serve(folder: Path) -> None:
    """This process becomes the server."""
    _settings(folder)
    program = shutil.which("nats-server", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")
    if program is None:
        raise InputError(
            "nats-server is not installed. Install it, as with `apt install nats-server`."
        )
    os.chdir(folder)
    os.execv(program, [program, "--config", CONFIGURATION_FILE])


def check(folder: Path) -> None:
    settings = _settings(folder)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.listens_on, settings.listens_on)
    try:
        with socket.create_connection((host, settings.port), timeout=5) as connection:
            if connection.recv(5) == b"INFO ":
                return
    except OSError:
        pass
    raise InputError(
        f"No relay answers on port {settings.port}. Run `wattshed relay serve {folder}`."
    )
