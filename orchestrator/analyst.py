"""An analyst's keys and enrolled sites. They serve all of that analyst's studies."""

import re
import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Self

from filelock import FileLock

from wattshed.orchestrator.admission import admit, see_off
from wattshed.orchestrator.doors import FolderDoor, NatsDoor, relay_key_in
from wattshed.orchestrator.roster import Invited, Roster
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record, require_empty
from wattshed.protocol.invitation import (
    JOINS,
    LEAVES,
    Invitation,
    credential_hash,
)
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.nats.access import AnalystKey
from wattshed.protocol.relay import sender_of
from wattshed.protocol.syft.client import Client, open_client
from wattshed.protocol.syft.connection import DECISIONS
from wattshed.protocol.syft.identity import Identity
from wattshed.protocol.syft.submitter import forget_jobs, with_news
from wattshed.protocol.text import Line

SETTINGS_FILE = "analyst.json"
RELAY_KEY_FILE = "relay.key"
PEERS_AT_ONCE = 50  # Syft's work for each peer grows with their number
LABEL = re.compile(r"\w[^/\\\x00-\x1f]{0,99}")


class Settings(Record):
    name: Line
    relay: str | None  # a folder, relative to the analyst's or absolute. None with a key to NATS


def _require_free(roster: Roster, label: str) -> None:
    if not LABEL.fullmatch(label):
        raise InputError(
            f"{label!r} cannot be a site's label. "
            "Start it with a letter or a digit, and use no slash."
        )
    if roster.is_spent(label) or (label in roster.sites and roster.sites[label].address):
        raise InputError(f"A site has already joined as {label}. Choose another --label.")


def is_analyst(folder: Path) -> bool:
    return (folder / SETTINGS_FILE).is_file()


class Analyst:
    def __init__(self, folder: Path) -> None:
        if not is_analyst(folder):
            raise InputError(f"The analyst's folder {folder} is gone. Move it back, or restore it.")
        self.folder = folder
        settings = Settings.load(folder / SETTINGS_FILE)
        self.name, self._roster_path = settings.name, folder / "roster.json"
        self._read: tuple[object, Roster] = None, Roster()
        self._door = (
            FolderDoor(folder / settings.relay)
            if settings.relay
            else NatsDoor(AnalystKey.load(folder / RELAY_KEY_FILE))
        )
        self.relay_address = self._door.address
        self.mailbox = Mailbox(Identity(folder / "keys.json"), self._door.relay, folder)
        self.roster()

    @classmethod
    def create(cls, folder: Path, name: str, relay: Path | None = None) -> Self:
        """Without `relay`, the relay is a folder named `relay` beside the analyst's."""
        if not 0 < len(name.strip()) <= 100:
            raise InputError("The analyst's name needs 1 to 100 characters. Give --analyst NAME.")
        require_empty(folder)
        shared = str(relay.resolve()) if relay else "../relay"
        if key := relay_key_in((folder / shared).resolve()):
            key.save(folder / RELAY_KEY_FILE)
        else:
            (folder / shared).resolve().mkdir(parents=True, exist_ok=True)
        Identity.create(folder / "keys.json")
        folder.chmod(0o700)
        Roster().save(folder / "roster.json")
        Settings(name=name, relay=None if key else shared).save(folder / SETTINGS_FILE)
        return cls(folder)

    def uses(self, relay: Path) -> bool:
        key = relay_key_in(relay)
        return (key.login.url if key else str(relay.resolve())) == self.relay_address

    def roster(self) -> Roster:
        """Not to be changed, since it is read only when its file is new."""
        stat = self._roster_path.stat()
        if (version := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._read[0]:
            self._read = version, Roster.load(self._roster_path)
            self._door.follow(self._read[1])
        return self._read[1]

    @contextmanager
    def _changing_roster(self) -> Iterator[Roster]:
        with FileLock(self.folder / "roster.lock"):
            roster = Roster.load(self._roster_path)
            yield roster
            roster.save(self._roster_path)
        self.roster()

    def invite(self, label: str | None = None) -> tuple[str, Invitation]:
        """A label that nobody has joined under yet gets a new invitation, which voids the old."""
        return self.invite_many([label])[0]

    def invite_many(self, labels: Sequence[str | None]) -> list[tuple[str, Invitation]]:
        """None stands for the next of site-1, site-2 and so on."""
        self.enrolled()
        self.mailbox.publish_key()
        with self._changing_roster() as roster:
            for label in filter(None, labels):
                _require_free(roster, label)
            numbered = (f"site-{number}" for number in count(1))
            free = (name for name in numbered if roster.is_new(name) and name not in labels)
            named = [label or next(free) for label in labels]
            roster.to_clear += [roster.sites.pop(label) for label in named if label in roster.sites]
            invitations = [(label, self._invitation(roster, label)) for label in named]
        self._clear()
        return invitations

    def _invitation(self, roster: Roster, label: str) -> Invitation:
        credential = secrets.token_hex(16)
        site = roster.sites[label] = Invited(credential_sha256=credential_hash(credential.encode()))
        return Invitation(
            analyst_name=self.name,
            analyst=self.mailbox.address,
            relay=self.relay_address,
            credential=credential,
            login=self._door.open_to(site, self.mailbox),
        )

    def _clear(self) -> None:
        """The credentials, messages, keys and jobs of those struck off. It may be run again."""
        if not self.roster().to_clear:
            return
        with self._changing_roster() as roster:
            sites, roster.to_clear = roster.to_clear, []
            for address in roster.not_enrolled(sites):
                self.mailbox.unpin(address)
                forget_jobs(self.syft_box, address, None)
            self._door.shut_to(sites, self.mailbox, roster)

    def withdraw(self, labels: Collection[str], how: str | None = "withdrawn") -> None:
        self.enrolled()
        with self._changing_roster() as roster:
            if unknown := set(labels) - roster.sites.keys() - roster.gone.keys():
                raise InputError(
                    f"No site is labelled {min(unknown)!r}. See `wattshed study status`."
                )
            for label in set(labels):
                roster.strike_off(label, how)
        self._clear()

    def enrolled(self) -> dict[str, str]:
        """Addresses by label, with sites that have only just joined and without those that left."""
        self.roster()
        if self.mailbox.waiting(JOINS) or self.mailbox.waiting(LEAVES):
            with self._changing_roster() as roster:
                # One may have joined and then left, and another left and then joined anew.
                see_off(self.mailbox, roster)
                read = admit(self.mailbox, roster) + see_off(self.mailbox, roster)
            for key in read:
                self.mailbox.discard(key)
        self._clear()
        return self.roster().enrolled

    @property
    def syft_box(self) -> Path:
        return self.folder / "syft" / "SyftBox"

    def clients_for(self, sites: Sequence[str]) -> Iterator[tuple[Client, Sequence[str]]]:
        """A Syft client for a few of these addresses at a time."""
        for first in range(0, len(sites), PEERS_AT_ONCE):
            some = list(sites[first : first + PEERS_AT_ONCE])
            with open_client(self.mailbox, self.folder / "syft", some, owner=False) as client:
                yield client, some

    @contextmanager
    def syft(self, *, syncing: bool = True) -> Iterator[tuple[Client, dict[str, str]]]:
        """A client that can read what all sites have said so far, and their addresses by label."""
        sites = self.enrolled() if syncing else self.roster().enrolled
        if syncing:
            addresses = set(sites.values())
            for key in self.mailbox.waiting(DECISIONS):
                if sender_of(key) not in addresses:
                    self.mailbox.discard(key)
            for client, _ in self.clients_for(sorted(with_news(self.mailbox) & addresses)):
                client.sync()
        with open_client(self.mailbox, self.folder / "syft", [], owner=False) as client:
            yield client, sites
