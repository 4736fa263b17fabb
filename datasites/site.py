"""A site's folder, and who it is enrolled with."""

import logging
import traceback
from collections import defaultdict
from dataclasses import astuple, dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self
from zoneinfo import ZoneInfo

from filelock import FileLock

from wattshed.datasites.database import Database
from wattshed.datasites.receipts import write_receipt
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record, require_empty, write_whole
from wattshed.protocol.invitation import (
    JOINS,
    MAX_INVITATION_BYTES,
    Invitation,
    Joining,
    credential_hash,
)
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.masking import Masker, key_bytes
from wattshed.protocol.nats.access import Login
from wattshed.protocol.receipts import Parcel
from wattshed.protocol.relay import Relay, open_relay
from wattshed.protocol.syft.identity import Identity, fingerprint
from wattshed.protocol.text import decode

if TYPE_CHECKING:
    from wattshed.datasites.store import Store

SETTINGS_FILE = "site.json"
STUDIES_FOLDER = "studies"
ERASED_FILE = "erased"
LOG_FILE = "site.log"
MAX_LOG_BYTES = 2**20

log = logging.getLogger(__name__)


class Settings(Record):
    name: str
    timezone: str


@dataclass(frozen=True)
class Enrolment:
    analyst: str
    name: str
    relay: str
    credential_sha256: str
    login: str | None = field(default=None, repr=False)  # for a NATS relay, as JSON
    offered: str | None = None  # the columns of the mock data that this analyst has

    def __str__(self) -> str:
        return f"{self.name} (key {fingerprint(self.analyst)})"


def is_site(folder: Path) -> bool:
    return (folder / SETTINGS_FILE).is_file()


def read_invitation(text_or_path: str) -> Invitation:
    text = text_or_path
    if ":" not in text or (len(text) < 255 and Path(text).is_file()):
        with Path(text).open("rb") as file:
            text = decode(file.read(MAX_INVITATION_BYTES), Path(text))
    return Invitation.from_text(text)


class Site:
    def __init__(self, folder: Path) -> None:
        if not is_site(folder):
            raise InputError(f"{folder} is not a site. Make one with `wattshed site init`.")
        self.folder = folder
        settings = Settings.load(folder / SETTINGS_FILE)
        self.name, self.zone = settings.name, ZoneInfo(settings.timezone)
        self._relays: dict[tuple[str, str | None], Relay] = {}
        self.database = Database(folder / "site.db")

    @classmethod
    def create(cls, folder: Path, zone: ZoneInfo) -> Self:
        require_empty(folder)
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        Identity.create(folder / "keys.json")
        Database(folder / "site.db").create()
        Settings(name=folder.resolve().name, timezone=zone.key).save(folder / SETTINGS_FILE)
        return cls(folder)

    @cached_property
    def store(self) -> Store:
        from wattshed.datasites.store import Store  # an idle site does without pandas

        return Store(self.folder / "readings")

    @cached_property
    def identity(self) -> Identity:
        return Identity(self.folder / "keys.json")

    def readings_lock(self) -> FileLock:
        """Held to change which imports there are, or to approve a study for them."""
        return FileLock(self.folder / "readings.lock")

    def last_erasure(self) -> int:
        """Changes with each, so that work begun before one can tell that it must keep nothing."""
        path = self.folder / ERASED_FILE
        return path.stat().st_mtime_ns if path.exists() else 0

    def masker(self, analyst: str) -> Masker:
        return Masker(self.identity.secret_for(f"masks {analyst}"))

    def log_failure(self, what: str) -> None:
        """Of the exception in hand. The log stays home."""
        path = self.folder / LOG_FILE
        if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
            write_whole(path, path.read_bytes()[-MAX_LOG_BYTES // 2 :])
        with path.open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now(UTC):%FT%TZ} {what}\n{traceback.format_exc()}\n")
        log.warning("%s: failed. The cause is in %s.", what, path)

    def note_public(self, analyst: str, *parcels: Parcel) -> None:
        """Receipts for what is about to leave, and is not computed from readings."""
        with self.database.transaction() as db:
            for parcel in parcels:
                write_receipt(db, self.identity, analyst, parcel)

    def mailbox(self, enrolment: Enrolment) -> Mailbox:
        if (way := (enrolment.relay, enrolment.login)) not in self._relays:
            login = Login.model_validate_json(enrolment.login) if enrolment.login else None
            self._relays[way] = open_relay(enrolment.relay, login)
        return Mailbox(self.identity, self._relays[way], self.folder)

    def syft_folder(self, enrolment: Enrolment) -> Path:
        """Each analyst has a Syft folder of their own here, and so cannot touch another's."""
        return self.folder / "syft" / fingerprint(enrolment.analyst)

    def enrolments(self) -> list[Enrolment]:
        with self.database.transaction() as db:
            found = [Enrolment(**row) for row in db.execute("SELECT * FROM enrolments")]
        ways = {(one.relay, one.login) for one in found}
        self._relays = {way: relay for way, relay in self._relays.items() if way in ways}
        return found

    def analyst_names(self) -> dict[str, str]:
        names = {one.analyst: one.name for one in self.enrolments()}
        return defaultdict(lambda: "an analyst whom you have left", names)

    def enrolment(self, analyst: str | None) -> Enrolment:
        """By name, or the start of the key's fingerprint. With neither, the only one."""
        known, wanted = self.enrolments(), (analyst or "").strip().lower()
        found = [one for one in known if len(wanted) >= 8 and one.analyst.startswith(wanted)]
        found = found or [one for one in known if analyst is None or one.name.lower() == wanted]
        if len(found) != 1:
            raise InputError(
                f"That names {len(found)} of this site's analysts. Give the name or key of "
                f"one of: {', '.join(map(str, known)) or 'none yet, so run `wattshed site join`'}."
            )
        return found[0]

    def join(self, invitation: Invitation, relay: Path | None = None) -> Enrolment:
        """`relay` is where this machine sees the relay's folder, if not where the analyst does."""
        address = str(relay.resolve()) if relay else invitation.relay
        login = invitation.login
        if login and relay:
            raise InputError("This invitation is for a relay on the network. Leave out --relay.")
        enrolment = Enrolment(
            invitation.analyst,
            invitation.analyst_name,
            login.url if login else address,
            credential_hash(invitation.credential.encode()),
            login.model_dump_json() if login else None,
        )
        self._require_no_other(enrolment)
        mailbox = self.mailbox(enrolment)
        taken_by = mailbox.relay.get(invitation.marker)
        if taken_by is None:
            raise InputError(
                f"The relay at {address} does not know this invitation. If its folder is "
                "elsewhere on this machine, name it with --relay; or ask for a new invitation."
            )
        if taken_by not in (b"", mailbox.address.encode()):
            raise InputError("Another site has used this invitation. Ask the analyst for your own.")
        mask_key = key_bytes(self.masker(invitation.analyst).public_key).hex()
        joining = (
            Joining(credential=invitation.credential, mask_key=mask_key).model_dump_json().encode()
        )
        try:
            letter = mailbox.seal(invitation.analyst, joining)
        except ValueError as cause:
            raise InputError(
                f"Not joined: {cause}. Someone may be posing as the analyst, so tell them."
            ) from None
        mailbox.pin(invitation.analyst)
        self.note_public(invitation.analyst, Parcel.of("joining", joining))
        mailbox.publish_key()
        mailbox.post(invitation.analyst, JOINS, letter)
        mailbox.relay.put(invitation.marker, mailbox.address.encode())
        with self.database.transaction() as db:
            db.execute("INSERT OR REPLACE INTO enrolments VALUES (?,?,?,?,?,?)", astuple(enrolment))
        return enrolment

    def _require_no_other(self, new: Enrolment) -> None:
        """The analyst would go on writing to the first invitation's slot."""
        for one in self.enrolments():
            if one.analyst == new.analyst and one.login and one.login != new.login:
                raise InputError(
                    f"This site has joined {one} already. To join anew, first run "
                    "`wattshed site leave`."
                )
