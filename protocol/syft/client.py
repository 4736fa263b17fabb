"""Building a Syft client with encryption on. Syft's own login functions never turn it on."""

import io
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from filelock import FileLock
from syft.sync.connections.connection_router import ConnectionRouter
from syft.sync.events.file_change_event import FileChangeEventsMessage
from syft.sync.peers.peer_store import PeerStore
from syft.sync.syftbox_manager import SyftboxManagerConfig
from syft_rds import SyftRDSClient, SyftRDSClientConfig
from syft_rds.config import COLLECTION_SUBPATH, DATASET_COLLECTION_SPECS

from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.syft.connection import RelayConfig, RelayConnection
from wattshed.protocol.syft.screening import is_decision

_printing = threading.RLock()


class StrictPeerStore(PeerStore):
    """Syft passes plaintext through for a peer that it does not know. This raises instead."""

    def peer_uses_encryption(self, email: str) -> bool:
        return True


class DecisionsOnlyRouter(ConnectionRouter):
    """Syft sends the analyst whatever appears in a job's folders. This sends the state alone."""

    def owner_write_event_messages_to_outbox(
        self, recipient_email: str, events_message: FileChangeEventsMessage
    ) -> None:
        events = [
            event
            for event in events_message.events
            if is_decision(event.path_in_datasite, analyst=recipient_email) and not event.is_deleted
        ]
        if events:
            decisions = FileChangeEventsMessage(events=events)
            super().owner_write_event_messages_to_outbox(recipient_email, decisions)


def _config(connection: RelayConnection, *, owner: bool) -> SyftRDSClientConfig:
    identity, box = connection.mailbox.identity, connection.box
    who: dict[str, Any] = {"email": identity.address, "syftbox_folder": box}
    roles = {"has_do_role": owner, "has_ds_role": not owner}
    linked = who | {"connection_configs": [RelayConfig(connection=connection)]}
    on_disk = {"use_in_memory_cache": False}
    specs = {"collection_specs": DATASET_COLLECTION_SPECS}
    collections = {"collections_folder": box / identity.address / COLLECTION_SUBPATH}
    encrypted = {"use_encryption": True, "crypto_keys_path": identity.path}
    sync = {
        "datasite_owner_syncer_config": {
            **linked,
            **specs,
            **collections,
            "cache_config": who | on_disk | collections,
        },
        "datasite_watcher_syncer_config": {
            **linked,
            "datasite_watcher_cache_config": linked | on_disk | specs,
        },
        "peer_manager_config": linked | roles | encrypted,
    }
    return SyftRDSClientConfig.model_validate(
        {
            "sync": SyftboxManagerConfig.model_validate(who | roles | on_disk | sync),
            "dataset": who,
            "job": {
                "syftbox_folder": box,
                "current_user_email": identity.address,
                "has_do_role": owner,
            },
        }
    )


class Client:
    """A Syft client for one piece of work. It holds no state, so processes can take turns."""

    def __init__(self, connection: RelayConnection, *, owner: bool) -> None:
        self.connection = connection
        self.address = connection.mailbox.address
        self.syft = SyftRDSClient.from_config(_config(connection, owner=owner))
        engine, keys = self.syft.sync_engine, connection.mailbox.identity.path
        if syncer := engine.datasite_owner_syncer:
            syncer.initial_sync_done = True  # there is nothing on the relay to restore from
            syncer.connection_router = DecisionsOnlyRouter(**dict(syncer.connection_router))
        engine._set_peer_store(StrictPeerStore.load_keys(keys))
        self.syft.load_peers()
        for peer in connection.invited if owner else ():
            self.syft.job_client.setup_ds_job_folder_as_do(peer)

    def sync(self) -> None:
        """The only call that takes mail in. Syft's `.jobs`, `.peers` and `.datasets` would too."""
        self.syft.sync(auto_checkpoint=False, auto_compact=False)


@contextmanager
def _all_or_nothing(box: Path) -> Iterator[None]:
    """Syft writes its files in place, so a kill or a full disk can leave them torn."""
    before, spare = box.with_name("before"), box.with_name("spare")
    shutil.rmtree(spare, ignore_errors=True)
    if before.exists():
        shutil.rmtree(box, ignore_errors=True)
        before.rename(box)
    box.mkdir(exist_ok=True)
    shutil.copytree(box, spare)
    spare.rename(before)
    yield
    before.rename(spare)
    shutil.rmtree(spare)


@contextmanager
def _keeping_no_letters(box: Path) -> Iterator[None]:
    """Syft would keep every decision that it is sent, and read them all again at each start."""
    kept = box.with_name(f"{box.name}-event-messages")
    shutil.rmtree(kept, ignore_errors=True)
    yield
    shutil.rmtree(kept, ignore_errors=True)


@contextmanager
def open_client(
    mailbox: Mailbox, folder: Path, peers: list[str], *, owner: bool
) -> Iterator[Client]:
    folder.mkdir(parents=True, exist_ok=True)
    # Syft narrates to stdout, with advice that does not apply here.
    with FileLock(folder / "lock"), _printing, redirect_stdout(io.StringIO()):
        connection = RelayConnection(mailbox=mailbox, folder=folder.resolve(), invited=peers)
        with _all_or_nothing(connection.box) if owner else _keeping_no_letters(connection.box):
            yield Client(connection, owner=owner)
        connection.discard_downloaded()
