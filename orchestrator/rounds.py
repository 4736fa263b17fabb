"""The round loop: FedAvg within each cluster. It knows no task, only how to add answers."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from hashlib import sha256

import numpy as np

from wattshed.models.answers import validation_error
from wattshed.models.tasks import after_validation, starting_weights
from wattshed.orchestrator.clusters import Clusters, Membership, Models, handed_over, moved_on
from wattshed.orchestrator.engine import ATTEMPTS, Engine, NotEnoughSites
from wattshed.orchestrator.progress import OnRound, Round
from wattshed.orchestrator.questions import Sites, Total
from wattshed.protocol.errors import InputError
from wattshed.protocol.guarantee import noise_in_sites
from wattshed.protocol.messages import Kind
from wattshed.protocol.tensors import halved
from wattshed.protocol.updates import apply_updates, mean_loss

Groups = Mapping[int, Sites]  # by cluster
MUCH_WORSE = 2.0
EVERYONE = {"": 0}  # the membership of a study with one model, which any site may join


class ShortOfQuorum(NotEnoughSites):
    pass


class SumLost(ShortOfQuorum):
    """Sites have helped to open this round's sum, and so will go into no other."""


class Rounds:
    def __init__(self, engine: Engine, clusters: Clusters | None) -> None:
        self.engine, self.clusters = engine, clusters
        self.plan, self.progress, self.study = engine.plan, engine.progress, engine.study
        self.quorum = self.plan.federation.fewest_in_a_round
        self._blank = {} if self.plan.custom else starting_weights(self.plan)

    def train(
        self, start: Models, started_by: Membership, before: Callable[[], None], on_round: OnRound
    ) -> Models:
        """Carry on from the last saved round, and return the model of each final cluster."""
        progress, plan = self.progress, self.plan
        for number in range(
            max(progress.last_round, progress.last_skipped) + 1, plan.most_rounds + 1
        ):
            if progress.finished or progress.has_reached(plan.training.target_error):
                break
            if progress.rounds or len(start) == 1:  # a newcomer would change a retried hand-over
                before()
            done, members = progress.last_round, self._members(number)
            if plan.is_adaptive and len(members) < self._fewest_in_a_period:
                continue  # such as the validation days
            last = (self.study.models(done), progress.holders) if done else (start, started_by)
            models, holders = (
                moved_on(*last, members, self._blank)
                if plan.is_adaptive
                else (handed_over(*last, members, self._blank), members)
            )
            try:
                progress.rounds.append(self._round(number, models))
            except ShortOfQuorum as short:
                if not (isinstance(short, SumLost) or self._can_spare(number)):
                    raise
                self.engine.report(f"Round {number} is skipped, as too few of its sites answer.")
                progress.last_skipped = number  # sites that go on to the next will refuse it
                self.engine.save()
                continue
            progress.holders = dict(holders)
            wanted, sums = {number, progress.best_round}, progress.validation_sums
            progress.validation_sums = {one: sums[one] for one in wanted & sums.keys()}
            self.engine.save()
            self.study.keep_models(wanted)
            on_round(progress.rounds[-1])
        if not (progress.rounds or plan.is_adaptive):
            raise InputError(
                "No round's sum could be opened. Start anew with `wattshed study new --plan`."
            )
        if not progress.rounds:
            raise InputError(
                f"No period has {self.quorum} sites with training readings (the plan's "
                "quorum). Check data.first_day and data.last_day against the sites' readings."
            )
        final = self.clusters.final if self.clusters else EVERYONE
        best = self.study.models(progress.best_round)
        models = handed_over(best, progress.holders, final, self._blank)
        if validated := progress.validation_sums.get(progress.best_round):
            return {
                n: after_validation(plan, one, np.array(validated)) for n, one in models.items()
            }
        return models

    @cached_property
    def _fewest_in_a_period(self) -> int:
        """A period with too few sites to split would run all clusters' models into one."""
        periods = self.clusters.periods if self.clusters else []
        splits = any(len(set(period.sites.values())) > 1 for period in periods)
        return max(self.quorum, 2 * self.plan.min_cluster * splits)

    def _members(self, number: int) -> Membership:
        if self.clusters is None:
            return EVERYONE
        return self.clusters.periods[self.plan.period_of(number)].sites

    def _can_spare(self, number: int) -> bool:
        """Whether the study has its quorum, and this period has lost its own or has few sites."""
        if not (self.clusters and self.plan.is_adaptive):
            return False
        taking_part = self.engine.consenting().keys() & self.clusters.final
        here, quorum = len(taking_part & self._members(number).keys()), self.quorum
        return len(taking_part) >= quorum and (here < quorum or 2 * here < len(taking_part))

    def _groups(self, number: int, *, afresh: bool = False) -> Groups:
        members, onlookers = self._members(number), set(self.progress.onlookers)
        groups: dict[int, dict[str, str]] = {}
        for label, address in self.engine.consenting(afresh=afresh).items():
            cluster = members.get(label, members.get(""))
            if cluster is not None and label not in onlookers:
                groups.setdefault(cluster, {})[label] = address
        return groups

    def _ask(self, kind: Kind, number: int, groups: Groups, models: Models) -> Total:
        place = {"number": number, "period": self.plan.period_of(number)}
        if self.plan.sends_half_bits:  # changes still go to the exact weights
            models = {cluster: halved(models[cluster]) for cluster in groups}
        questions = [
            self.engine.question(kind, sites, models[cluster], cluster=cluster, **place)
            for cluster, sites in groups.items()
        ]
        return self.engine.ask(questions, fewest=self.quorum)

    def _round(self, number: int, models: Models) -> Round:
        progress = self.progress
        # Sites validate one set of weights a round, so an average that was saved must stand.
        if progress.averaged is None:
            asked, total = self._updates(number, models)
            trained = {
                n: apply_updates(models[n], summed, noise_in_sites(self.plan))
                for n, summed in total.sums.items()
            }
            self.study.save_models(number, models | trained)
            progress.averaged = Round(
                number=number,
                sites_asked=asked,
                sites_answered=len(total.answered),
                loss=mean_loss(total.sum),
                cluster_losses={n: mean_loss(total.sums[n]) for n in sorted(total.sums)},
            )
            if self.plan.validates:
                self.engine.save()
        record = progress.averaged
        if record.rolled_back:
            self.study.save_models(number, models)
        elif self.plan.validates:
            groups = self._groups(number)
            total = self._ask("validate", number, groups, self.study.models(number))
            if len(total.answered) >= self.quorum:
                record.validation_error = validation_error(self.plan, total.sum)
                progress.validation_sums[number] = total.sum["validation"].tolist()
                record.validated_by = sha256(repr(sorted(total.answered)).encode()).hexdigest()[:12]
                record.validated_by_all = len(total.answered) == _count(groups)
            if self._is_much_worse(record):
                self._roll_back(record, models)
        progress.averaged = None
        return record

    def _is_much_worse(self, record: Round) -> bool:
        """Than the last round that was kept, and than the trivial baseline."""
        rounds = self.progress.rounds
        kept = (one for one in reversed(rounds) if one.validation_error and not one.rolled_back)
        if (before := next(kept, None)) is None:
            return False
        # Other sites may just be harder, which one more round shows.
        if before.validated_by != record.validated_by and rounds[-1].rolled_back:
            return False
        return (record.validation_error or 0) > max(MUCH_WORSE * (before.validation_error or 0), 1)

    def _roll_back(self, record: Round, models: Models) -> None:
        record.rolled_back = True
        self.progress.validation_sums.pop(record.number, None)
        self.engine.report(
            f"Round {record.number} is rolled back, as it made the model much worse."
        )
        self.engine.save()  # or a resumed run would validate other weights for this round
        self.study.save_models(record.number, models)

    def _sample(self, sites: Sites, number: int) -> Sites:
        federation = self.plan.federation
        count = max(self.quorum, math.ceil(round(federation.site_share * len(sites), 9)))
        rng = np.random.default_rng([self.plan.training.seed, number])
        return {str(label): sites[label] for label in rng.permutation(sorted(sites))[:count]}

    def _updates(self, number: int, models: Models) -> tuple[int, Total]:
        """How many sites were asked, and their sums. A round short of its quorum asks everyone."""
        quorum = self.quorum
        for attempt in range(ATTEMPTS):
            groups = self._groups(number, afresh=attempt > 0)
            if _count(groups) < quorum:
                raise too_few_sites(self.engine, f"Round {number}", _count(groups))
            if not attempt:
                groups = {n: self._sample(sites, number) for n, sites in groups.items()}
            total = self._ask("train", number, groups, models)
            self.progress.onlookers += [
                label for label, code in total.refused.items() if code == "no_examples"
            ]
            if len(total.answered) >= quorum:
                return _count(groups), total
            self.engine.next_attempt()
        if self.progress.openings_of("train", number) and (total.heard or total.has_lost_sum):
            raise SumLost
        raise ShortOfQuorum(
            f"Round {number} fell short of its quorum of {quorum} sites {ATTEMPTS} times. See "
            "why in `wattshed study status`, check that they run `wattshed site serve`, then run "
            "again: finished rounds are kept."
        )


def _count(groups: Groups) -> int:
    return sum(map(len, groups.values()))


def too_few_sites(engine: Engine, what: str, count: int) -> ShortOfQuorum:
    federation = engine.plan.federation
    needed = federation.fewest_in_a_round
    why = "quorum" if needed == federation.quorum else "min_group, unless secure_sum = false"
    return ShortOfQuorum(
        f"{what} needs {needed} approving sites that can train (the plan's {why}), and has "
        f"{count}. See `wattshed study status {engine.study.folder}`, and run again when more "
        "have approved. To train, a site needs sub-meters for disaggregation, and over two days "
        "of readings for a forecast."
    )
