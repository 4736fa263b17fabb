"""One exchange: questions out to sites, and each one's checked reply back."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice

from wattshed.orchestrator.progress import Awaiting
from wattshed.orchestrator.questions import Question
from wattshed.protocol.errors import RelayAway, may_pass
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.messages import (
    QUERIES,
    REFUSALS,
    Header,
    Kind,
    Refusal,
    pack,
    replies_box,
    split,
)
from wattshed.protocol.receipts import Received
from wattshed.protocol.relay import sender_of
from wattshed.protocol.tensors import Tensors, from_bytes, widened

Check = Callable[[Header, Tensors, Tensors], str | None]  # of a question and its reply
OPTIONAL: tuple[Kind, ...] = ("traces", "readiness")  # owners may have left these unticked
LOOK_S = 1.0  # how often to look for queries and replies that were lost
MOST_SENDS = 8
LASTING: tuple[Kind, ...] = ("finish", "traces")  # these stay for whenever a site is back


@dataclass
class _Awaited:
    question: Question
    key: str | None = None  # none while it could not be sent
    sent: int = 0
    seems_lost: bool = False


def _fairly(keys: list[str]) -> Iterator[str]:
    """A few from each site, so that one's flood holds up neither the others nor the deadline."""
    return (key for _, its in groupby(keys, sender_of) for key in islice(its, MOST_SENDS))


class Exchange:
    """Questions asked together share a deadline, and differ only in cluster and tensors."""

    def __init__(
        self,
        mailbox: Mailbox,
        *,
        deadline_s: float,
        quorum: int,
        check: Check,
        report: Callable[[str], None],
        record: Callable[[Received], None],
        tell_awaited: Callable[[Awaiting | None], None],
    ) -> None:
        self.mailbox = mailbox
        self.deadline_s = deadline_s
        self.quorum = quorum
        self.check = check
        self.report = report
        self.record = record
        self.tell_awaited = tell_awaited
        # Sites that missed a deadline are still asked. So that one sleeping home does not cost
        # every round its deadline, they are awaited past the quorum only once heard from again.
        self._silent: set[str] = set()
        self._labels: dict[str, str] = {}

    def silent_labels(self, earlier: list[str]) -> list[str]:
        """`earlier` are those of another run, which stand until they are asked again."""
        unasked = set(earlier).difference(self._labels.values())
        return sorted(unasked | {self._labels[address] for address in self._silent})

    def answers(self, questions: Sequence[Question]) -> Iterator[tuple[str, Tensors | Refusal]]:
        """Each site's sound answer or its refusal, once, until all are in or time is up."""
        if not questions:
            return
        header = questions[0].header
        awaited = {address: _Awaited(one) for one in questions for address in one.sites.values()}
        self._labels |= {
            address: label for one in questions for label, address in one.sites.items()
        }
        try:
            self._send(awaited, list(awaited))
            yield from self._replies(header, awaited)
            for address in awaited.keys() - self._silent:
                self._silent.add(address)
                self._tell(header, address, f"gave no answer in {self.deadline_s:g} s")
        finally:
            self.tell_awaited(None)
            for one in awaited.values() if header.kind not in LASTING else ():
                with suppress(RelayAway):
                    if one.key:
                        self.mailbox.discard(one.key)

    def _replies(
        self, header: Header, awaited: dict[str, _Awaited]
    ) -> Iterator[tuple[str, Tensors | Refusal]]:
        box, answered = replies_box(header.study), 0
        end, look_at = time.monotonic() + self.deadline_s, time.monotonic() + LOOK_S
        while awaited and (answered < self.quorum or not self._silent.issuperset(awaited)):
            now = time.monotonic()
            if now > look_at:
                self._ask_again(awaited)
                self._publish(header, awaited, end - now)
                look_at = time.monotonic() + LOOK_S * (1 + len(awaited) / 200)
            self.mailbox.wait(box, min(end, look_at) - now)
            for key in _fairly(self.mailbox.waiting(box)):
                if (answer := self._take(key, header, awaited)) is not None:
                    answered += not isinstance(answer, str)
                    yield self._labels[sender_of(key)], answer
            if now >= end:
                break

    def _publish(self, header: Header, awaited: dict[str, _Awaited], left_s: float) -> None:
        def why(address: str, one: _Awaited) -> str:
            if one.key is None:
                return "its query could not be sent"
            if address in self._silent:
                return "it seems offline, having missed the last deadline too"
            return (
                "it is training, or offline"
                if one.sent == 1
                else "a message was lost, and it is asked again"
            )

        sites = {self._labels[address]: why(address, one) for address, one in awaited.items()}
        self.tell_awaited(Awaiting(title=header.title, until_s=time.time() + left_s, sites=sites))

    def _ask_again(self, awaited: dict[str, _Awaited]) -> None:
        """A site replies before it takes the query away, so then one of the two has been lost."""
        again = []
        for address, one in awaited.items():
            is_gone = one.key not in self.mailbox.relay.list(f"{address}/{QUERIES}")
            if is_gone and one.seems_lost and one.sent < MOST_SENDS:
                again.append(address)
            one.seems_lost = is_gone and not one.seems_lost
        self._send(awaited, again)

    def _send(self, awaited: dict[str, _Awaited], addresses: list[str]) -> None:
        """Each query replaces what an earlier run may have left."""
        packed, message = None, b""
        for address in addresses:
            one = awaited[address]
            header = one.question.header
            if one.question is not packed:
                packed, message = one.question, pack(header, one.question.tensors)
            one.sent += 1
            try:
                self.mailbox.discard_all(
                    address, QUERIES, f"{self.mailbox.address}_{header.study}_"
                )
                one.key = self.mailbox.send(
                    address, QUERIES, message, f"{header.study}_{time.time_ns()}"
                )
            except (OSError, ValueError) as cause:  # or it has just been withdrawn
                self._tell(header, address, f"could not be asked: {cause}")
                if not may_pass(cause):
                    del awaited[address]

    def _take(
        self, key: str, asked: Header, awaited: dict[str, _Awaited]
    ) -> Tensors | Refusal | None:
        address = sender_of(key)
        if (envelope := self.mailbox.relay.get(key)) is None:
            return None
        try:
            header, body = split(self.mailbox.unseal(address, envelope))
            self.record(Received(site=address, parcel=header.parcel(body), stub=header.receipt))
            answer = widened(from_bytes(body))
            self._silent.discard(address)
            if header.digest != asked.digest:
                raise ValueError("it is for another hash of code and plan")
            if address not in awaited:
                raise ValueError("it was not asked for, or came twice")
            if header.as_asked() != awaited[address].question.header:
                raise ValueError(f"it answers {header.title}, attempt {header.attempt}")
            question = awaited.pop(address).question
            if not header.refusal and (flaw := self.check(header, question.tensors, answer)):
                raise ValueError(f"it {flaw}")
        except ValueError as cause:
            self._tell(asked, address, f"sent a reply that was dropped, as {cause}")
            return None
        finally:
            self.mailbox.discard(key)
        if header.refusal and not (header.kind in OPTIONAL and header.refusal == "outside_plan"):
            self._tell(asked, address, f"declined: {REFUSALS[header.refusal]}")
        return header.refusal or answer

    def _tell(self, header: Header, address: str, what: str) -> None:
        self.report(f"In {header.title}, {self._labels.get(address, address[:8])} {what}.")
