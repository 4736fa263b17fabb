"""An analyst's keys and enrolled sites. They serve all of that analyst's studies."""

import re
import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self, cast

from filelock import FileLock
from pydantic import ValidationError

from wattshed.orchestrator.roster import Invited, Roster
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record, require_empty
from wattshed.protocol.invitation import (
    JOINS,
    LEAVES,
    Invitation,
    Joining,
    credential_hash,
    leaving_letter,
    marker_key,
)
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.masking import key_tensor
from wattshed.protocol.messages import JOBS, QUERIES, REMINDERS
from wattshed.protocol.nats.access import AnalystKey
from wattshed.protocol.nats.claims import public_key
from wattshed.protocol.nats.gate import Gate
from wattshed.protocol.nats.server import KEY_FILE, RELAY_FILE
from wattshed.protocol.relay import Relay, open_relay, sender_of
from wattshed.protocol.syft.client import Client, open_client
from wattshed.protocol.syft.connection import DATASETS, DECISIONS
from wattshed.protocol.syft.identity import Identity
from wattshed.protocol.syft.submitter import forget_jobs, with_news
from wattshed.protocol.text import Line, format_mismatch

SETTINGS_FILE = "analyst.json"
RELAY_KEY_FILE = "relay.key"
PEERS_AT_ONCE = 50  # Syft's work for each peer grows with their number
MOST_REVOKED = 4000  # that fit in one message. Older credentials have no slot to open
LABEL = re.compile(r"\w[^/\\\x00-\x1f]{0,99}")


class Settings(Record):
    name: Line
    relay: str | None  # a folder, relative to the analyst's or absolute. None with a key to NATS


def _joining_in(letter: bytes) -> Joining:
    try:
        joining = Joining.model_validate_json(letter)
        key_tensor(bytes.fromhex(joining.mask_key))
    except ValueError as error:
        mismatch = isinstance(error, ValidationError) and format_mismatch(error)
        raise ValueError(mismatch or "it holds no invitation and key") from None
    return joining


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


def relay_key_in(path: Path | None) -> AnalystKey | None:
    """`path` is the key that `relay init` wrote, its folder, or else a folder to relay through."""
    if path and (path / KEY_FILE).is_file():
        path /= KEY_FILE
    elif path and (path / RELAY_FILE).is_file():
        raise InputError(f"{path} is a NATS relay whose {KEY_FILE} was moved. Name that file.")
    return AnalystKey.load(path) if path and (path.is_file() or path.suffix == ".key") else None


class Analyst:
    def __init__(self, folder: Path) -> None:
        if not is_analyst(folder):
            raise InputError(f"The analyst's folder {folder} is gone. Move it back, or restore it.")
        self.folder = folder
        settings = Settings.load(folder / SETTINGS_FILE)
        self.name, self._roster_path = settings.name, folder / "roster.json"
        self._read: tuple[object, Roster] = None, Roster()
        self._gate: Gate | None = None
        if settings.relay is None:
            self._gate = Gate(AnalystKey.load(folder / RELAY_KEY_FILE))
            self.relay_address, relay = self._gate.key.login.url, cast(Relay, self._gate.relay)
            self.roster()
        else:
            self.relay_address = str((folder / settings.relay).resolve())
            relay = open_relay(self.relay_address)
        self.mailbox = Mailbox(Identity(folder / "keys.json"), relay, folder)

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
            if self._gate:
                self._gate.relay.reach(self._read[1].slots())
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
        gate, address = self._gate, self.mailbox.address
        invitation = Invitation(
            analyst_name=self.name,
            analyst=address,
            relay=self.relay_address,
            credential=secrets.token_hex(16),
            login=gate.new_login() if gate else None,
        )
        site = Invited(credential_sha256=credential_hash(invitation.credential.encode()))
        if gate and (login := invitation.login):
            site.slot, site.user = login.slot, public_key(login.seed)
            gate.relay.put(f"{address}/key", self.mailbox.identity.public_key(), login.slot)
            gate.relay.put(invitation.marker, b"", login.slot)
        else:
            self.mailbox.relay.put(invitation.marker, b"")
        roster.sites[label] = site
        return invitation

    def _clear(self) -> None:
        """The credentials, messages, keys and jobs of those struck off. It may be run again."""
        if not self.roster().to_clear:
            return
        mailbox = self.mailbox
        with self._changing_roster() as roster:
            sites, roster.to_clear = roster.to_clear, []
            for address in {one.address for one in sites if one.address} - {
                *roster.enrolled.values()
            }:
                for box in () if self._gate else (JOBS, QUERIES, REMINDERS):
                    mailbox.discard_all(address, box, mailbox.address)
                for box in () if self._gate else (DATASETS, DECISIONS):
                    mailbox.discard_all(mailbox.address, box, address)
                mailbox.unpin(address)
                forget_jobs(self.syft_box, address, None)
            if self._gate:
                users = [*roster.withdrawn_users, *(one.user for one in sites if one.user)]
                roster.withdrawn_users = users[-MOST_REVOKED:]
                self._gate.withdraw([one.slot for one in sites if one.slot], roster.withdrawn_users)
            for site in () if self._gate else sites:
                mailbox.relay.delete(marker_key(mailbox.address, site.credential_sha256))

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

    def _admit(self, roster: Roster) -> list[str]:
        """Enrol each site that proves it holds an unused invitation. Returns the letters read."""
        invited = {site.credential_sha256: site for site in roster.sites.values()}
        enrolled, read = set(roster.enrolled.values()), []
        mask_keys = {site.mask_key for site in invited.values()}
        for key in self.mailbox.waiting(JOINS):
            try:
                joining = _joining_in(self.mailbox.read(key))
                site = invited.get(credential_hash(joining.credential.encode()))
                if (sender := sender_of(key)) not in enrolled:
                    if site is None or site.address:
                        raise ValueError("its invitation is unknown or already used")
                    if joining.mask_key in mask_keys:
                        raise ValueError("its key for masks is another site's")
                    self.mailbox.pin(sender)
                    site.address, site.mask_key = sender, joining.mask_key
                    enrolled.add(sender)
                    mask_keys.add(joining.mask_key)
                read.append(key)
            except ValueError as cause:
                self.mailbox.set_aside(key, cause)
        return read

    def _see_off(self, roster: Roster) -> list[str]:
        """Returns the letters read."""
        labels = {address: label for label, address in roster.enrolled.items()}
        for key in (keys := self.mailbox.waiting(LEAVES)):
            with suppress(ValueError, KeyError):
                site = roster.sites[label := labels[sender_of(key)]]
                if self.mailbox.read(key) == leaving_letter(site.credential_sha256):
                    roster.strike_off(label, "left")
        return keys

    def enrolled(self) -> dict[str, str]:
        """Addresses by label, with sites that have only just joined and without those that left."""
        self.roster()
        if self.mailbox.waiting(JOINS) or self.mailbox.waiting(LEAVES):
            with self._changing_roster() as roster:
                # One may have joined and then left, and another left and then joined anew.
                self._see_off(roster)
                read = self._admit(roster) + self._see_off(roster)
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
