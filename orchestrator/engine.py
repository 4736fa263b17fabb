"""What every stage of a running study shares: its progress, its sites, and the way to ask them."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from wattshed.models.answers import flaw_in_reply
from wattshed.orchestrator.exchange import Exchange
from wattshed.orchestrator.progress import Opening
from wattshed.orchestrator.questions import Question, Sites, Total
from wattshed.orchestrator.requests import remind, site_statuses, submitted
from wattshed.orchestrator.study import Study
from wattshed.orchestrator.summing import Summing
from wattshed.protocol.backoff import Backoff
from wattshed.protocol.errors import InputError
from wattshed.protocol.messages import Header, Kind
from wattshed.protocol.syft.submitter import with_news
from wattshed.protocol.tensors import Tensors

ATTEMPTS = 3
REMIND_S = (30.0, 3600.0)
STALE_S = 60.0  # another command may have taken a decision off the relay meanwhile

log = logging.getLogger(__name__)


class NotEnoughSites(InputError):
    """For now. The same step can be taken once more have approved, or are back."""


class Engine:
    def __init__(self, study: Study, turns: int = 1) -> None:
        """`turns` is how many sites queue for one core, each with a deadline of its own."""
        self.study = study
        self.submission = submitted(study)
        self.plan = self.submission.plan
        self.progress = study.progress()
        self.exchange = Exchange(
            study.analyst.mailbox,
            deadline_s=self.plan.federation.deadline_s * turns,
            quorum=self.plan.federation.fewest_in_a_round,
            check=partial(flaw_in_reply, self.plan),
            report=self.report,
            record=study.record,
            tell_awaited=study.save_awaited,
        )
        self._digest = self.submission.digest
        self._enrolled: Sites = {}
        self._consenting: Sites = {}
        self._mask_keys: Tensors = {}
        self._looked_at = 0.0
        self._reminding = Backoff(*REMIND_S)
        self._remind_at = time.monotonic() + self._reminding.next_s()
        self.next_attempt()

    def report(self, notice: str) -> None:
        self.progress.note(notice)
        log.warning("%s", notice)

    def save(self) -> None:
        self.progress.offline = self.exchange.silent_labels(self.progress.offline)
        self.study.save(self.progress)

    def next_attempt(self) -> None:
        """Saved before it is used, so a reply from before a kill never passes for a new one."""
        self.progress.attempt += 1
        self.save()

    def consenting(self, *, afresh: bool = False) -> Sites:
        """Asked before every exchange, so that late approvals and revocations count at once."""
        analyst = self.study.analyst
        enrolled = analyst.enrolled()
        afresh |= time.monotonic() - self._looked_at > STALE_S
        if time.monotonic() > self._remind_at and len(self._consenting) < len(enrolled):
            remind(self.study)
            self._remind_at = time.monotonic() + self._reminding.next_s()
        if (
            afresh
            or enrolled != self._enrolled
            or with_news(analyst.mailbox) & {*enrolled.values()}
        ):
            self._consenting = {
                site.label: site.address
                for site in site_statuses(self.study, submit_to_new=True)
                if site.address and site.state in ("approved", "finished")
            }
            if self._consenting.keys() - self._mask_keys:
                self._mask_keys = analyst.roster().mask_keys()
            self._enrolled, self._looked_at = enrolled, time.monotonic()
        return self._consenting

    def ask(self, questions: Sequence[Question], fewest: int = 1) -> Total:
        """The sum of the answers, and who answered. The questions go to consenting sites."""
        if not questions:
            return Total()
        kind, number = questions[0].header.kind, questions[0].header.round

        def keep(openings: list[Opening]) -> None:
            self.progress.openings[kind] = number, openings
            self.save()

        summing = Summing(self.exchange, self.plan, self._mask_keys, questions)
        return summing.total(fewest, self.progress.openings_of(kind, number), keep)

    def question(
        self,
        kind: Kind,
        sites: Sites,
        tensors: Tensors,
        *,
        number: int = 0,
        period: int = 0,
        cluster: int = 0,
    ) -> Question:
        header = Header(
            study=self.submission.name,
            digest=self._digest,
            kind=kind,
            period=period,
            cluster=cluster,
            round=number,
            attempt=self.progress.attempt,
        )
        return Question(sites, header, tensors)
