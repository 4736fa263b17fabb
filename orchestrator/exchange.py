"""The engine's one operation: ask these sites a query, and get the sum of their answers."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from wattshed.protocol.mailbox import Mailbox, sender_of
from wattshed.protocol.messages import QUERIES, REFUSALS, Header, Refusal, pack, replies_box, unpack
from wattshed.protocol.tensors import Tensors

Sites = Mapping[str, str]  # addresses by label
Check = Callable[[Tensors], str | None]


@dataclass
class Total:
    sum: Tensors = field(default_factory=dict)
    answered: list[str] = field(default_factory=list)
    refused: dict[str, Refusal] = field(default_factory=dict)


class Exchange:
    def __init__(
        self, mailbox: Mailbox, *, deadline_s: float, quorum: int, report: Callable[[str], None]
    ) -> None:
        self.mailbox = mailbox
        self.deadline_s = deadline_s
        self.quorum = quorum
        self.report = report
        # Sites that missed a deadline are still asked. So that one sleeping home does not cost
        # every round its deadline, they are awaited past the quorum only once heard from again.
        self._silent: set[str] = set()
        self._labels: dict[str, str] = {}

    def ask(self, sites: Sites, header: Header, weights: Tensors, check: Check) -> Total:
        """Answers are added as they come, so memory does not grow with the number of sites."""
        total = Total()
        for label, answer in self.answers(sites, header, weights, check):
            if isinstance(answer, str):
                total.refused[label] = answer
                continue
            total.answered.append(label)
            for name, tensor in answer.items():
                total.sum.setdefault(name, np.zeros(tensor.shape))[...] += tensor
        return total

    def answers(
        self, sites: Sites, header: Header, weights: Tensors, check: Check
    ) -> Iterator[tuple[str, Tensors | Refusal]]:
        """Each site's sound answer or its refusal, once, until all are in or time is up."""
        self._labels |= {address: label for label, address in sites.items()}
        box, awaited = replies_box(header.study), self._send(sites, header, weights)
        end, answered = time.monotonic() + self.deadline_s, 0
        try:
            while awaited and (answered < self.quorum or awaited.keys() - self._silent):
                in_time = time.monotonic() < end
                self.mailbox.wait(box, end - time.monotonic())
                for key in self.mailbox.waiting(box):
                    if (answer := self._take(key, header, awaited, check)) is not None:
                        answered += not isinstance(answer, str)
                        yield self._labels[sender_of(key)], answer
                if not in_time:
                    break
            for address in awaited.keys() - self._silent:
                self._silent.add(address)
                self._tell(header, address, f"gave no answer in {self.deadline_s:g} s")
        finally:
            if header.round:  # a finished model stays, for whenever the site is back
                for key in awaited.values():
                    self.mailbox.discard(key)

    def _send(self, sites: Sites, header: Header, weights: Tensors) -> dict[str, str]:
        """The queries' keys by address. Each replaces what an earlier run may have left."""
        message, keys = pack(header, weights), {}
        mine = f"{self.mailbox.address}_{header.study}_"
        for address in sites.values():
            try:
                for key in self.mailbox.relay.list(f"{address}/{QUERIES}"):
                    if key.rpartition("/")[2].startswith(mine):
                        self.mailbox.discard(key)
                serial = f"{header.study}_{time.time_ns()}"
                keys[address] = self.mailbox.send(address, QUERIES, message, serial)
            except OSError as cause:
                self._tell(header, address, f"could not be asked: {cause}")
        return keys

    def _take(
        self, key: str, asked: Header, awaited: dict[str, str], check: Check
    ) -> Tensors | Refusal | None:
        address = sender_of(key)
        try:
            header, answer = unpack(self.mailbox.read(key))
            self._silent.discard(address)
            if header.digest != asked.digest:
                raise ValueError("it is for another hash of code and plan")
            if header.with_refusal(None) != asked:
                raise ValueError(f"it answers {header.title}, attempt {header.attempt}")
            if awaited.pop(address, None) is None:
                raise ValueError("it was not asked for, or came twice")
            if not header.refusal and (flaw := check(answer)):
                raise ValueError(f"it {flaw}")
        except ValueError as cause:
            self._tell(asked, address, f"sent a reply that was dropped, as {cause}")
            return None
        finally:
            self.mailbox.discard(key)
        if header.refusal and (header.kind, header.refusal) != ("traces", "outside_plan"):
            self._tell(asked, address, f"declined: {REFUSALS[header.refusal]}")
        return header.refusal or answer

    def _tell(self, header: Header, address: str, what: str) -> None:
        self.report(f"In {header.title}, {self._labels.get(address, address[:8])} {what}.")
