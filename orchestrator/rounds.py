"""The round loop: FedAvg within a cluster. It knows no task, only how to check and add answers."""

import logging
import math
from collections.abc import Callable
from functools import partial
from hashlib import sha256

import numpy as np

from wattshed.models.task import Task
from wattshed.orchestrator.exchange import Check, Exchange, Sites, Total
from wattshed.orchestrator.progress import Lineage, Round
from wattshed.orchestrator.study import Study, Submission
from wattshed.protocol.errors import InputError
from wattshed.protocol.messages import Header, Kind
from wattshed.protocol.tensors import Tensors, shapes_of
from wattshed.protocol.updates import apply_updates, mean_loss

ATTEMPTS = 3
OnRound = Callable[[Round], None]

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, study: Study, submission: Submission) -> None:
        self.study = study
        self.submission = submission
        self.plan = submission.plan
        self.task = Task(self.plan)
        self.progress = study.progress()
        self.exchange = Exchange(
            study.analyst.mailbox,
            deadline_s=self.plan.federation.deadline_s,
            quorum=self.plan.federation.quorum,
            report=self._report,
        )
        self._next_attempt()

    def _report(self, notice: str) -> None:
        self.progress.note(notice)
        log.warning("%s", notice)

    def _next_attempt(self) -> None:
        """Saved before it is used, so a reply from before a kill never passes for a new one."""
        self.progress.attempt += 1
        self.study.save(self.progress)

    def question(
        self, kind: Kind, lineage: Lineage, round_number: int, weights: Tensors
    ) -> tuple[Header, Tensors, Check]:
        header = Header(
            study=self.submission.name,
            digest=self.submission.digest,
            kind=kind,
            period=lineage.period,
            cluster=lineage.cluster,
            round=round_number,
            attempt=self.progress.attempt,
        )
        return header, weights, partial(self.task.flaw_in_answer, kind, shapes_of(weights))

    def train(
        self, lineage: Lineage, members: Callable[[], Sites], start: Tensors, on_round: OnRound
    ) -> Tensors:
        """Carry a cluster's model on from its last saved round, and return its best weights."""
        training = self.plan.training
        while len(lineage.rounds) < training.rounds:
            if lineage.has_reached(training.target_error):
                break
            done = len(lineage.rounds)
            weights = self.study.weights(lineage, done) if done else start
            lineage.rounds.append(self._round(lineage, members, done + 1, weights))
            self.study.save(self.progress)
            self.study.keep_weights(lineage, {done + 1, lineage.best_round})
            on_round(lineage.rounds[-1])
        return self.study.weights(lineage, lineage.best_round)

    def _round(
        self, lineage: Lineage, members: Callable[[], Sites], number: int, weights: Tensors
    ) -> Round:
        # Sites validate one set of weights a round, so an average that was saved must stand.
        if lineage.averaged is None:
            asked, total = self._updates(lineage, members, number, weights)
            self.study.save_weights(lineage, number, apply_updates(weights, total.sum))
            lineage.averaged = Round(
                number=number,
                sites_asked=asked,
                sites_answered=len(total.answered),
                loss=mean_loss(total.sum),
            )
            self.study.save(self.progress)
        record = lineage.averaged
        if "scores" in self.plan.outputs:
            averaged = self.study.weights(lineage, number)
            question = self.question("validate", lineage, number, averaged)
            sites = self._trainers(members())
            total = self.exchange.ask(sites, *question)
            if len(total.answered) >= self.plan.federation.quorum:
                record.validation_error = self.task.validation_error(total.sum)
                record.validated_by = sha256(repr(sorted(total.answered)).encode()).hexdigest()[:12]
                record.validated_by_all = len(total.answered) == len(sites)
        lineage.averaged = None
        return record

    def _trainers(self, sites: Sites) -> Sites:
        onlookers = set(self.progress.onlookers)
        return {label: address for label, address in sites.items() if label not in onlookers}

    def _sample(self, sites: Sites, number: int) -> Sites:
        federation = self.plan.federation
        count = max(federation.quorum, math.ceil(round(federation.site_share * len(sites), 9)))
        rng = np.random.default_rng([self.plan.training.seed, number])
        return {str(label): sites[label] for label in rng.permutation(sorted(sites))[:count]}

    def _updates(
        self, lineage: Lineage, members: Callable[[], Sites], number: int, weights: Tensors
    ) -> tuple[int, Total]:
        """How many sites were asked, and their sum. A round short of its quorum asks everyone."""
        quorum, folder = self.plan.federation.quorum, self.study.folder
        for attempt in range(ATTEMPTS):
            sites = self._trainers(members())
            if len(sites) < quorum:
                raise InputError(
                    f"Round {number} needs {quorum} approving sites with sub-meters (the plan's "
                    f"quorum), and has {len(sites)}. See `wattshed study status {folder}`, and "
                    "run again when more have approved."
                )
            sites = sites if attempt else self._sample(sites, number)
            total = self.exchange.ask(sites, *self.question("train", lineage, number, weights))
            self.progress.onlookers += [
                label for label, code in total.refused.items() if code == "no_examples"
            ]
            if len(total.answered) >= quorum:
                return len(sites), total
            self._next_attempt()
        raise InputError(
            f"Round {number} fell short of its quorum of {quorum} sites {ATTEMPTS} times. Check "
            "that they run `wattshed site serve`, then run again: finished rounds are kept."
        )
