"""Letting a site onto the relay and shutting it out, which differs between a folder and NATS."""

from pathlib import Path

from wattshed.orchestrator.roster import Invited, Roster
from wattshed.protocol.errors import InputError
from wattshed.protocol.invitation import marker_key
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.messages import JOBS, QUERIES, REMINDERS
from wattshed.protocol.nats.access import AnalystKey, Login
from wattshed.protocol.nats.claims import public_key
from wattshed.protocol.nats.gate import Gate
from wattshed.protocol.nats.server import KEY_FILE, RELAY_FILE
from wattshed.protocol.relay import Relay, open_relay
from wattshed.protocol.syft.connection import DATASETS, DECISIONS

MOST_REVOKED = 4000  # that fit in one message. Older credentials have no slot to open


def relay_key_in(path: Path | None) -> AnalystKey | None:
    """`path` is the key that `relay init` wrote, its folder, or else a folder to relay through."""
    if path and (path / KEY_FILE).is_file():
        path /= KEY_FILE
    elif path and (path / RELAY_FILE).is_file():
        raise InputError(f"{path} is a NATS relay whose {KEY_FILE} was moved. Name that file.")
    return AnalystKey.load(path) if path and (path.is_file() or path.suffix == ".key") else None


class FolderDoor:
    def __init__(self, folder: Path) -> None:
        self.address = str(folder.resolve())
        self.relay = open_relay(self.address)

    def follow(self, roster: Roster) -> None:
        """A folder is open to all."""

    def open_to(self, site: Invited, mailbox: Mailbox) -> Login | None:
        self.relay.put(marker_key(mailbox.address, site.credential_sha256), b"")
        return None

    def shut_to(self, sites: list[Invited], mailbox: Mailbox, roster: Roster) -> None:
        for site in sites:
            self.relay.delete(marker_key(mailbox.address, site.credential_sha256))
        for address in roster.not_enrolled(sites):
            for box in (JOBS, QUERIES, REMINDERS):
                mailbox.discard_all(address, box, mailbox.address)
            for box in (DATASETS, DECISIONS):
                mailbox.discard_all(mailbox.address, box, address)


class NatsDoor:
    def __init__(self, key: AnalystKey) -> None:
        self._gate, self.address = Gate(key), key.login.url
        self.relay: Relay = self._gate.relay

    def follow(self, roster: Roster) -> None:
        self._gate.relay.reach(roster.slots())

    def open_to(self, site: Invited, mailbox: Mailbox) -> Login | None:
        login, relay = self._gate.new_login(), self._gate.relay
        site.slot, site.user = login.slot, public_key(login.seed)
        relay.put(f"{mailbox.address}/key", mailbox.identity.public_key(), login.slot)
        relay.put(marker_key(mailbox.address, site.credential_sha256), b"", login.slot)
        return login

    def shut_to(self, sites: list[Invited], mailbox: Mailbox, roster: Roster) -> None:
        users = [*roster.withdrawn_users, *(one.user for one in sites if one.user)]
        roster.withdrawn_users = users[-MOST_REVOKED:]
        self._gate.withdraw([one.slot for one in sites if one.slot], roster.withdrawn_users)
