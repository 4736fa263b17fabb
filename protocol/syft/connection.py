"""Syft's transport interface, over our mailbox. Syft dictates the method names.

Syft would also keep its event log and checkpoints on the transport, and replay them over newer
local files at each start. We keep none there: the local disk is the truth.
"""

import json
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict
from syft.sync.connections.base_connection import ConnectionConfig, SyftboxPlatformConnection
from syft.sync.messages.proposed_filechange import ProposedFileChangesMessage
from syft.sync.version.version_info import VersionInfo

from wattshed.protocol.files import write_whole
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.messages import JOBS
from wattshed.protocol.relay import sender_of
from wattshed.protocol.syft.screening import screen_decisions, screen_job, screen_mock

DECISIONS = "decisions"
DATASETS = "datasets"
DATASET_NAME = "readings"
OFFER_FILE = "offer.json"


class Offer(BaseModel):
    """A dataset's mock half. Syft would leave it in plaintext; we seal it to the analyst."""

    content_hash: str
    files: dict[str, str]


class RelayConnection(SyftboxPlatformConnection):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    mailbox: Mailbox
    folder: Path
    invited: list[str]
    downloaded: dict[str, bytes] = {}  # noqa: RUF012 (pydantic copies defaults)
    uploaded: dict[str, str] = {}  # noqa: RUF012

    @classmethod
    def from_config(cls, config: ConnectionConfig) -> RelayConnection:
        assert isinstance(config, RelayConfig)
        return config.connection

    @property
    def box(self) -> Path:
        return self.folder / "SyftBox"

    def _screened(self, key: str, screen: Callable[[bytes], None]) -> bytes | None:
        """The letter's envelope, for Syft to open again, or None once it has been set aside."""
        envelope = self.mailbox.relay.get(key)
        try:
            screen(self.mailbox.unseal(sender_of(key), envelope))
        except ValueError as cause:
            self.mailbox.set_aside(key, cause)
            return None
        return envelope

    # Peers. An invitation that has been taken up makes two parties peers.

    def get_peer_requests(self) -> list[str]:
        return []

    def _get_peers_json(self, force_download: bool = False) -> dict[str, Any]:
        return {peer: {"state": "accepted"} for peer in self.invited}

    def _update_peer_state(self, peer: str, state: str, bundle: object = None) -> None:
        """Enrolment is the one record of who is a peer."""

    def write_encryption_bundle(self, peer: str, bundle_json: str) -> None:
        self.mailbox.publish_key()

    def read_peer_encryption_bundle(self, peer: str) -> str | None:
        try:
            return json.dumps({"public_encryption_bundle": self.mailbox.key_of(peer).document})
        except ValueError:
            return None

    def read_peer_version_file(self, peer: str) -> VersionInfo:
        # Wattshed pins Syft exactly, and a version file on the relay would be unsigned.
        return VersionInfo.current()

    def add_peer(self, peer_email: str) -> None:
        """A relay has no folders to make."""

    def share_encryption_bundles_folder(self, peer: str) -> None:
        """Public keys are open to all."""

    def share_version_file_with_peer(self, peer: str) -> None:
        """There is no version file."""

    def owner_write_raw_bytes_to_syftbox(self, filename: str, data: bytes) -> str:
        """The event log stays on the local disk."""
        return filename

    # Jobs, from analyst to site.

    def watcher_send_raw_bytes_to_inbox(self, site: str, name: str, envelope: bytes) -> None:
        self.mailbox.post(site, JOBS, envelope)

    def owner_download_next_raw_proposed_message_from_inbox(
        self, analyst: str
    ) -> tuple[bytes, str] | None:
        datasite = self.box / self.mailbox.address
        screen = partial(screen_job, signer=analyst, datasite=datasite)
        for key in self.mailbox.waiting(JOBS, analyst):
            if key not in self.downloaded and (envelope := self._screened(key, screen)):
                self.downloaded[key] = envelope
                return envelope, key
        return None

    def owner_remove_proposed_filechange_message_from_inbox(
        self, message: ProposedFileChangesMessage
    ) -> None:
        """Not yet: see `discard_downloaded`."""

    # Decisions, from site to analyst.

    def owner_write_raw_bytes_to_outbox(self, analyst: str, name: str, envelope: bytes) -> None:
        self.mailbox.post(analyst, DECISIONS, envelope)

    def watcher_get_outbox_file_metadatas(
        self, site: str, since_timestamp: float | None
    ) -> list[dict[str, str]]:
        screen = partial(screen_decisions, signer=site, analyst=self.mailbox.address)

        keys = self.mailbox.waiting(DECISIONS, site)
        passed = {key: envelope for key in keys if (envelope := self._screened(key, screen))}
        self.downloaded.update(passed)
        return [{"file_id": key} for key in passed]

    def download_file(self, key: str) -> bytes:
        return self.downloaded[key]

    def discard_downloaded(self) -> None:
        """Call once the letters have been acted on, so that a kill before then loses none."""
        while self.downloaded:
            self.mailbox.discard(self.downloaded.popitem()[0])

    # Mock data, from site to analyst.

    def owner_create_collection_folder(
        self, prefix: str, tag: str, content_hash: str, owner_email: str
    ) -> str:
        return tag

    def owner_upload_collection_files(
        self, prefix: str, tag: str, content_hash: str, files: dict[str, bytes]
    ) -> None:
        self.uploaded = {name: content.decode() for name, content in files.items()}

    def owner_share_collection(
        self, prefix: str, tag: str, content_hash: str, users: list[str]
    ) -> None:
        offer = Offer(content_hash=content_hash, files=self.uploaded).model_dump_json().encode()
        for analyst in users:
            self.mailbox.send(analyst, DATASETS, offer, serial=tag)

    @cached_property
    def _offers(self) -> dict[str, Offer]:
        """They are kept here once read, since Syft drops mock data that is no longer offered."""
        paths = {site: self.box / site / OFFER_FILE for site in self.invited}
        for key in (one for one in self.mailbox.waiting(DATASETS) if sender_of(one) in paths):
            try:
                letter = self.mailbox.read(key)
                screen_mock(Offer.model_validate_json(letter).files)
            except ValueError:
                self.mailbox.set_aside(key, "it is not a site's signed mock data")
            else:
                write_whole(paths[sender_of(key)], letter)
                self.mailbox.discard(key)
        kept = ((site, path) for site, path in paths.items() if path.exists())
        return {site: Offer.model_validate_json(path.read_bytes()) for site, path in kept}

    def watcher_list_collections(self, prefix: str) -> list[dict[str, str]]:
        return [
            {"owner_email": site, "tag": DATASET_NAME, "content_hash": offer.content_hash}
            for site, offer in self._offers.items()
        ]

    def watcher_get_collection_file_metadatas(
        self, prefix: str, tag: str, content_hash: str, owner_email: str
    ) -> list[dict[str, str]]:
        names = self._offers[owner_email].files
        return [{"file_id": f"{owner_email}/{name}", "file_name": name} for name in names]

    def watcher_download_collection_file(self, file_id: str) -> bytes:
        site, _, name = file_id.partition("/")
        return self._offers[site].files[name].encode()


class RelayConfig(ConnectionConfig):
    connection_type: ClassVar[type[SyftboxPlatformConnection]] = RelayConnection

    connection: RelayConnection
