"""One exchange: questions out to sites, and each one's checked reply back."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from wattshed.orchestrator.questions import Question
from wattshed.protocol.mailbox import Mailbox, sender_of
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
from wattshed.protocol.tensors import Tensors, from_bytes

Check = Callable[[Header, Tensors, Tensors], str | None]  # of a question and its reply
OPTIONAL: tuple[Kind, ...] = ("traces", "readiness")  # owners may have left these unticked
LASTING: tuple[Kind, ...] = ("finish", "traces")  # these stay for whenever a site is back


@dataclass(frozen=True)
class _Awaited:
    key: str
    question: Question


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
    ) -> None:
        self.mailbox = mailbox
        self.deadline_s = deadline_s
        self.quorum = quorum
        self.check = check
        self.report = report
        self.record = record
        # Sites that missed a deadline are still asked. So that one sleeping home does not cost
        # every round its deadline, they are awaited past the quorum only once heard from again.
        self._silent: set[str] = set()
        self._labels: dict[str, str] = {}

    def answers(self, questions: Sequence[Question]) -> Iterator[tuple[str, Tensors | Refusal]]:
        """Each site's sound answer or its refusal, once, until all are in or time is up."""
        if not questions:
            return
        header, awaited = questions[0].header, dict[str, _Awaited]()
        for question in questions:
            awaited |= self._send(question)
        box = replies_box(header.study)
        end, answered = time.monotonic() + self.deadline_s, 0
        try:
            while awaited and (answered < self.quorum or awaited.keys() - self._silent):
                in_time = time.monotonic() < end
                self.mailbox.wait(box, end - time.monotonic())
                for key in self.mailbox.waiting(box):
                    if (answer := self._take(key, header, awaited)) is not None:
                        answered += not isinstance(answer, str)
                        yield self._labels[sender_of(key)], answer
                if not in_time:
                    break
            for address in awaited.keys() - self._silent:
                self._silent.add(address)
                self._tell(header, address, f"gave no answer in {self.deadline_s:g} s")
        finally:
            if header.kind not in LASTING:
                for one in awaited.values():
                    self.mailbox.discard(one.key)

    def _send(self, question: Question) -> dict[str, _Awaited]:
        """By address. Each query replaces what an earlier run may have left."""
        header, sent = question.header, {}
        message = pack(header, question.tensors)
        mine = f"{self.mailbox.address}_{header.study}_"
        for label, address in question.sites.items():
            self._labels[address] = label
            try:
                for key in self.mailbox.relay.list(f"{address}/{QUERIES}"):
                    if key.rpartition("/")[2].startswith(mine):
                        self.mailbox.discard(key)
                serial = f"{header.study}_{time.time_ns()}"
                key = self.mailbox.send(address, QUERIES, message, serial)
                sent[address] = _Awaited(key, question)
            except OSError as cause:
                self._tell(header, address, f"could not be asked: {cause}")
        return sent

    def _take(
        self, key: str, asked: Header, awaited: dict[str, _Awaited]
    ) -> Tensors | Refusal | None:
        address = sender_of(key)
        try:
            header, body = split(self.mailbox.read(key))
            self.record(Received(site=address, parcel=header.parcel(body), stub=header.receipt))
            answer = from_bytes(body)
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
