"""An analyst's keys and enrolled sites. They serve all of that analyst's studies."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock
from pydantic import BaseModel, Field

from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record, require_empty
from wattshed.protocol.invitation import JOINS, Invitation, Joining, credential_hash, marker_key
from wattshed.protocol.mailbox import Mailbox, sender_of
from wattshed.protocol.masking import key_tensor
from wattshed.protocol.relay import open_relay
from wattshed.protocol.syft.client import Client, open_client
from wattshed.protocol.syft.identity import Address, Identity
from wattshed.protocol.tensors import Tensors
from wattshed.protocol.text import Line

SETTINGS_FILE = "analyst.json"
LABEL = re.compile(r"\w[^/\\\x00-\x1f]{0,99}")


class Settings(Record):
    name: Line
    relay: str  # relative to the analyst's folder, or absolute


class Invited(BaseModel):
    credential_sha256: str
    address: Address | None = None
    mask_key: str | None


class Roster(Record):
    """Sites by the label of their invitation."""

    sites: dict[str, Invited] = Field(default_factory=dict)

    @property
    def enrolled(self) -> dict[str, str]:
        return {label: site.address for label, site in self.sites.items() if site.address}

    def mask_keys(self) -> Tensors:
        return {
            n: key_tensor(bytes.fromhex(one.mask_key))
            for n, one in self.sites.items()
            if one.mask_key
        }


def _joining_in(letter: bytes) -> Joining:
    try:
        joining = Joining.model_validate_json(letter)
        key_tensor(bytes.fromhex(joining.mask_key))
    except ValueError:
        raise ValueError("it holds no invitation and key") from None
    return joining


def is_analyst(folder: Path) -> bool:
    return (folder / SETTINGS_FILE).is_file()


class Analyst:
    def __init__(self, folder: Path) -> None:
        if not is_analyst(folder):
            raise InputError(f"The analyst's folder {folder} is gone. Move it back, or restore it.")
        self.folder = folder
        settings = Settings.load(folder / SETTINGS_FILE)
        self.name = settings.name
        self.relay_address = str((folder / settings.relay).resolve())
        identity = Identity(folder / "keys.json")
        self.mailbox = Mailbox(identity, open_relay(self.relay_address), folder)

    @classmethod
    def create(cls, folder: Path, name: str, relay: Path | None = None) -> Self:
        """Without `relay`, the relay is a folder named `relay` beside the analyst's."""
        if not 0 < len(name.strip()) <= 100:
            raise InputError("The analyst's name needs 1 to 100 characters. Give --analyst NAME.")
        require_empty(folder)
        settings = Settings(name=name, relay=str(relay.resolve()) if relay else "../relay")
        (folder / settings.relay).resolve().mkdir(parents=True, exist_ok=True)
        Identity.create(folder / "keys.json")
        folder.chmod(0o700)
        Roster().save(folder / "roster.json")
        settings.save(folder / SETTINGS_FILE)
        return cls(folder)

    def roster(self) -> Roster:
        return Roster.load(self.folder / "roster.json")

    @contextmanager
    def _changing_roster(self) -> Iterator[Roster]:
        with FileLock(self.folder / "roster.lock"):
            roster = self.roster()
            yield roster
            roster.save(self.folder / "roster.json")

    def invite(self, label: str | None = None) -> tuple[str, Invitation]:
        """A label that nobody has joined under yet gets a new invitation, which voids the old."""
        invitation = Invitation(
            analyst_name=self.name,
            analyst=self.mailbox.address,
            relay=self.relay_address,
            credential=secrets.token_hex(16),
        )
        self.enrolled()
        with self._changing_roster() as roster:
            numbered = (f"site-{number}" for number in range(1, len(roster.sites) + 2))
            label = label or next(name for name in numbered if name not in roster.sites)
            if not LABEL.fullmatch(label):
                raise InputError(
                    f"{label!r} cannot be a site's label. "
                    "Start it with a letter or a digit, and use no slash."
                )
            if label in roster.enrolled:
                raise InputError(f"A site has already joined as {label}. Choose another --label.")
            if old := roster.sites.get(label):
                self.mailbox.relay.delete(marker_key(self.mailbox.address, old.credential_sha256))
            self.mailbox.publish_key()
            self.mailbox.relay.put(invitation.marker, b"")
            hashed = credential_hash(invitation.credential.encode())
            roster.sites[label] = Invited(credential_sha256=hashed, mask_key=None)
        return label, invitation

    def _admit(self, roster: Roster) -> list[str]:
        """Enrol each site that proves it holds an unused invitation. Returns the letters read."""
        invited = {site.credential_sha256: site for site in roster.sites.values()}
        enrolled, read = set(roster.enrolled.values()), []
        for key in self.mailbox.waiting(JOINS):
            try:
                joining = _joining_in(self.mailbox.read(key))
                site = invited.get(credential_hash(joining.credential.encode()))
                if (sender := sender_of(key)) not in enrolled:
                    if site is None or site.address:
                        raise ValueError("its invitation is unknown or already used")
                    if any(one.mask_key == joining.mask_key for one in invited.values()):
                        raise ValueError("its key for masks is another site's")
                    self.mailbox.pin(sender)
                    site.address, site.mask_key = sender, joining.mask_key
                    enrolled.add(sender)
                read.append(key)
            except ValueError as cause:
                self.mailbox.set_aside(key, cause)
        return read

    def enrolled(self) -> dict[str, str]:
        """Addresses by label, including sites that have only just joined."""
        if self.mailbox.waiting(JOINS):
            with self._changing_roster() as roster:
                read = self._admit(roster)
            for key in read:
                self.mailbox.discard(key)
        return self.roster().enrolled

    @contextmanager
    def syft(self) -> Iterator[tuple[Client, dict[str, str]]]:
        """A Syft client that is up to date with the sites, and their addresses by label."""
        sites = self.enrolled()
        with open_client(
            self.mailbox, self.folder / "syft", [*sites.values()], owner=False
        ) as client:
            client.sync()
            yield client, sites
