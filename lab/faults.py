"""What can go wrong in a deployment, each done for real to processes on this machine."""

import random
import time
from collections.abc import Callable
from contextlib import suppress

from wattshed.lab.deployment import Deployment, Party
from wattshed.protocol.errors import RelayAway
from wattshed.protocol.messages import JOBS, QUERIES, replies_box
from wattshed.protocol.syft.connection import DECISIONS

CATCH_S = 5.0
LASTS_S = (0.2, 1.5)


class Faults:
    """Each method makes one, and says whether it could."""

    def __init__(self, deployment: Deployment, seed: int) -> None:
        self._at, self._chance = deployment, random.Random(seed)
        self.kinds: list[Callable[[], bool]] = [
            *(self.kill_site, self.kill_orchestrator, self.kill_relay, self.cut_link),
            *(self.fill_disk, self.duplicate, self.reorder, self.corrupt),
        ]

    def _anyone(self) -> Party:
        return self._chance.choice([*self._at.sites, self._at.orchestrator])

    def _pause(self) -> None:
        time.sleep(self._chance.uniform(*LASTS_S))

    def kill_site(self) -> bool:
        return self._chance.choice(self._at.sites).kill()

    def kill_orchestrator(self) -> bool:
        return self._at.orchestrator.kill()

    def kill_relay(self) -> bool:
        self._at.relay.kill()
        self._pause()
        self._at.relay.start()
        return True

    def cut_link(self) -> bool:
        self._anyone().wire.cut(self._chance.uniform(*LASTS_S))
        return True

    def fill_disk(self) -> bool:
        of_relay = self._chance.random() < 0.2
        filler = (self._at.relay.folder.parent if of_relay else self._anyone().disk) / "filler"
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
        self._pause()
        filler.unlink(missing_ok=True)
        return self.kill_relay() if of_relay else True  # NATS stops storing until it is restarted

    def _catch(self) -> tuple[str, bytes] | None:
        """A message on its way, as whoever runs the relay could take it."""
        mailbox, end = self._at.analyst.mailbox, time.monotonic() + CATCH_S
        boxes = [f"{one}/{box}" for one in self._at.addresses for box in (QUERIES, JOBS)]
        boxes.append(f"{mailbox.address}/{DECISIONS}")
        if submission := self._at.study.submission():
            boxes += [f"{mailbox.address}/{replies_box(submission.name)}"] * 3
        while time.monotonic() < end:
            with suppress(RelayAway):
                for key in mailbox.relay.list(self._chance.choice(boxes)):
                    if data := mailbox.relay.get(key):
                        return key, data
            time.sleep(0.0005)
        return None

    def _tamper(self, change: Callable[[str, bytes], None]) -> bool:
        if caught := self._catch():
            with suppress(RelayAway, OSError):
                change(*caught)
                return True
        return False

    def duplicate(self) -> bool:
        def twice_more(key: str, data: bytes) -> None:
            self._at.analyst.mailbox.relay.put(f"{key}-1", data)
            self._pause()
            self._at.analyst.mailbox.relay.put(f"{key}-2", data)

        return self._tamper(twice_more)

    def reorder(self) -> bool:
        def held_back(key: str, data: bytes) -> None:
            self._at.analyst.mailbox.relay.delete(key)
            time.sleep(self._chance.uniform(0.5, 3))
            self._at.analyst.mailbox.relay.put(key, data)

        return self._tamper(held_back)

    def corrupt(self) -> bool:
        def damaged(key: str, data: bytes) -> None:
            at = self._chance.randrange(len(data))
            rest = data[at + 1 :] * self._chance.randrange(2)
            self._at.analyst.mailbox.relay.put(key, data[:at] + bytes([data[at] ^ 1]) + rest)

        return self._tamper(damaged)
