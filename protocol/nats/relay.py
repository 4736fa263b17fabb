"""The relay interface over one slot, or for the analyst over all of them.

A message is the subject `slot.key.head` and, if it is large, pieces `slot.key.token.n` that were
stored before it. The server tells of each new head, so listing and waiting cost no traffic.
"""

import asyncio
import errno
import re
import secrets
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import nats.errors
from nats.aio.msg import Msg

from wattshed.protocol import relay as relays
from wattshed.protocol.errors import RelayAway
from wattshed.protocol.nats.access import Login
from wattshed.protocol.nats.link import Declined, Link

PIECE_BYTES = 256 * 1024
PIECES_AT_ONCE = 4
SLOTS_AT_ONCE = 50
RESCAN_S = 300.0  # in case news was lost
ABANDONED_S = 6 * 3600  # pieces this old with no head were cut off by a kill
NO_STREAM, FULL = 10059, 10077
BATCH = re.compile(r"[0-9]{1,12}-[0-9a-f]{8}")
MAX_KEY_CHARACTERS = 700
Listing = dict[str, dict[str, str]]  # by prefix: each key's slot


def _token(key: str) -> str:
    relays.require_key(key)
    return key.replace(".", "~")


def _key(token: str) -> str | None:
    key = token.replace("~", ".")
    return key if len(key) <= MAX_KEY_CHARACTERS and relays.is_key(key) else None


def _parties(key: str) -> list[str]:
    """Whom a key may be for or from."""
    return [key.partition("/")[0], relays.sender_of(key)]


class NatsRelay:
    def __init__(self, login: Login) -> None:
        self.link, self._own = Link(login), login.slot
        self._others: Mapping[str, str] | None = None
        self._listing: Listing = defaultdict(dict)
        self._changed = threading.Condition()
        self._heard: list[tuple[str, str, bool]] | None = None  # during a scan
        self._connection, self._scanned_at = 0, 0.0
        self._scanning = asyncio.Lock()
        self.make_slot: Callable[[Link, str], Awaitable[None]] | None = None  # only the analyst can
        weakref.finalize(self, self.link.close).atexit = False

    def reach(self, slots: Mapping[str, str]) -> None:
        """For the analyst: the sites' slots, by address and by the hash of their invitation."""
        withdrawn, self._others = {*(self._others or {}).values()} - {*slots.values()}, slots
        with self._changed:
            for listed in self._listing.values() if withdrawn else ():
                for key in [key for key, slot in listed.items() if slot in withdrawn]:
                    del listed[key]

    def _slot_named_by(self, key: str) -> str | None:
        others = self._others or {}
        return next((others[party] for party in _parties(key) if party in others), None)

    def _slot_of(self, key: str) -> str:
        listed = self._listing.get(key.rpartition("/")[0], {})
        return self._slot_named_by(key) or listed.get(key) or self._own

    def _note(
        self, slot: str, token: str, *, is_there: bool, listing: Listing | None = None
    ) -> None:
        """What one site's slot holds in another's name is passed over."""
        key = _key(token)
        if key is None or self._slot_named_by(key) not in (None, slot):
            return
        with self._changed:
            if listing is None and self._heard is not None:
                self._heard.append((slot, token, is_there))
            listed = (self._listing if listing is None else listing)[key.rpartition("/")[0]]
            if is_there:
                listed[key] = slot
                self._changed.notify_all()
            elif listed.get(key) == slot:
                del listed[key]

    async def _subjects(self, slot: str) -> list[list[str]]:
        about = await self.link.call(f"$JS.API.STREAM.INFO.{slot}", {"subjects_filter": ">"})
        return [subject.split(".")[1:] for subject in about["state"].get("subjects") or ()]

    async def _purge(self, slot: str, subject: str) -> None:
        with suppress(Declined):
            await self.link.call(f"$JS.API.STREAM.PURGE.{slot}", {"filter": f"{slot}.{subject}"})

    async def _sweep(self, slot: str, subjects: list[list[str]], older_s: float) -> None:
        headed = {one[0] for one in subjects if one[1:] == ["head"]}
        headless = {(*one[:2],) for one in subjects if len(one) == 3 and one[0] not in headed}
        for token, batch in headless:
            is_ours = _key(token) and BATCH.fullmatch(batch)
            if is_ours and time.time() - float(batch.partition("-")[0]) > older_s:
                await self._purge(slot, f"{token}.{batch}.*")

    async def _scan_slot(self, slot: str, listing: Listing, missing: list[str]) -> None:
        try:
            subjects = await self._subjects(slot)
        except Declined as declined:
            if not (self.make_slot and declined.code == NO_STREAM):
                raise ConnectionError(f"it has no slot for this credential ({declined})") from None
            missing.append(slot)
            return
        for token, *rest in subjects:
            if rest == ["head"]:
                self._note(slot, token, is_there=True, listing=listing)
        await self._sweep(slot, subjects, ABANDONED_S)

    async def _subscribe(self) -> None:
        relay = weakref.ref(self)

        async def on_news(message: Msg) -> None:
            _, slot, *rest = message.subject.split(".")
            if (alive := relay()) and len(rest) == 2:
                alive._note(slot, rest[0], is_there=rest[1] == "head")

        await self.link.client.subscribe(
            "news.>" if self._others is not None else f"news.{self._own}.>", cb=on_news
        )

    @property
    def _is_fresh(self) -> bool:
        in_time = time.monotonic() - self._scanned_at < RESCAN_S
        return in_time and self.link.is_up and self._connection == self.link.connections

    async def _freshen(self) -> None:
        async with self._scanning:
            if self._is_fresh:
                return
            connection = self.link.connections
            if self._connection != connection:
                await self._subscribe()
            self._heard, listing = [], defaultdict[str, dict[str, str]](dict)
            slots, missing = [self._own, *set((self._others or {}).values())], list[str]()
            for first in range(0, len(slots), SLOTS_AT_ONCE):
                some = slots[first : first + SLOTS_AT_ONCE]
                await asyncio.gather(*(self._scan_slot(slot, listing, missing) for slot in some))
            if self.make_slot and self._own in missing:  # the relay is new, or has lost its disk
                for slot in sorted(missing, key=self._own.__eq__):
                    await self.make_slot(self.link, slot)
            with self._changed:
                heard, self._heard, self._listing = self._heard, None, listing
                for slot, token, is_there in heard:
                    self._note(slot, token, is_there=is_there)
                self._changed.notify_all()
            self._connection, self._scanned_at = connection, time.monotonic()

    def _ensure_fresh(self) -> None:
        try:
            if not self._is_fresh:
                self.link.run(self._freshen)
        except Declined as declined:
            raise RelayAway(f"The relay cannot be used: {declined}. Check its disk.") from None

    async def _fetch(self, slot: str, subject: str) -> Msg | None:
        try:
            found = await self.link.ask(f"$JS.API.DIRECT.GET.{slot}.{slot}.{subject}")
        except nats.errors.NoRespondersError:
            if slot == self._own:
                raise
            return None
        return None if "Status" in (found.headers or {}) else found

    async def _store(self, slot: str, token: str, data: bytes, *, replaces: bool) -> None:
        old = await self._fetch(slot, f"{token}.head") if replaces else None
        batch, starts = (
            f"{time.time():.0f}-{secrets.token_hex(4)}",
            range(PIECE_BYTES, len(data), PIECE_BYTES),
        )
        try:
            for first in range(0, len(starts), PIECES_AT_ONCE):
                await asyncio.gather(
                    *(
                        self.link.call(
                            f"{slot}.{token}.{batch}.{at // PIECE_BYTES}",
                            data=data[at : at + PIECE_BYTES],
                        )
                        for at in starts[first : first + PIECES_AT_ONCE]
                    )
                )
            headers = {"Batch": batch, "Pieces": str(len(starts))} if starts else {}
            await self.link.call(f"{slot}.{token}.head", data=data[:PIECE_BYTES], **headers)
        except nats.errors.NoRespondersError:
            if slot == self._own:
                raise
            raise Declined({"description": "its slot has been withdrawn"}) from None
        except Declined:
            await self._purge(slot, f"{token}.{batch}.*")
            await self._sweep(slot, await self._subjects(slot), older_s=60)
            raise
        if old and BATCH.fullmatch(old_batch := (old.headers or {}).get("Batch", "")):
            await self._purge(slot, f"{token}.{old_batch}.*")

    def put(self, key: str, data: bytes, slot: str | None = None) -> None:
        token = _token(key)
        self._ensure_fresh()
        slot = slot or self._slot_named_by(key) or self._own
        replaces = key in self._listing.get(key.rpartition("/")[0], {})
        try:
            self.link.run(lambda: self._store(slot, token, data, replaces=replaces))
        except Declined as declined:
            code = errno.EDQUOT if declined.code == FULL else errno.EIO
            raise OSError(code, f"The relay did not take a message: {declined}") from None
        self._note(slot, token, is_there=True)

    async def _load(self, slot: str, token: str) -> bytes | None:
        if (head := await self._fetch(slot, f"{token}.head")) is None:
            return None
        headers, pieces, most = head.headers or {}, [head.data], relays.MAX_MESSAGE_BYTES + 1
        batch, count = headers.get("Batch", ""), headers.get("Pieces", "")
        if BATCH.fullmatch(batch) and count.isdecimal() and len(count) < 9:
            numbers = range(1, min(int(count), most // PIECE_BYTES) + 1)
            for first in range(0, len(numbers), PIECES_AT_ONCE):
                some = numbers[first : first + PIECES_AT_ONCE]
                found = await asyncio.gather(
                    *(self._fetch(slot, f"{token}.{batch}.{n}") for n in some)
                )
                pieces += [one.data for one in found if one]
                if None in found:  # deleted or replaced meanwhile, or else damaged
                    now = await self._fetch(slot, f"{token}.head")
                    if now is None:
                        return None
                    if (now.headers or {}).get("Batch") != batch:
                        raise ConnectionError("a message changed while it was read")
                    break
        return b"".join(pieces)[:most]

    def get(self, key: str) -> bytes | None:
        token = _token(key)
        self._ensure_fresh()
        slot = self._slot_of(key)
        if (data := self.link.run(lambda: self._load(slot, token))) is None:
            self._note(slot, token, is_there=False)
        return data

    def list(self, prefix: str) -> tuple[str, ...]:
        self._ensure_fresh()
        with self._changed:
            return tuple(sorted(self._listing.get(prefix, ())))

    def delete(self, key: str) -> None:
        token = _token(key)
        self._ensure_fresh()
        slot = self._slot_of(key)

        async def remove() -> None:
            await self._purge(slot, f"{token}.>")
            await self.link.client.publish(f"news.{slot}.{token}.gone")

        self.link.run(remove)
        self._note(slot, token, is_there=False)

    def wait(self, prefix: str, timeout_s: float) -> bool:
        end = time.monotonic() + timeout_s
        while True:
            with suppress(RelayAway):
                self._ensure_fresh()
            with self._changed:
                if self._is_fresh and self._listing.get(prefix):
                    return True
                if (left_s := end - time.monotonic()) <= 0:
                    return False
                self._changed.wait(min(left_s, 0.25))
