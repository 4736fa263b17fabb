"""The engine's one operation: ask these sites a query, and get the sum of their answers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wattshed.models.answers import answer_shapes, flaw_in_answer
from wattshed.orchestrator.exchange import Exchange
from wattshed.orchestrator.progress import Opening
from wattshed.orchestrator.questions import Question, Total
from wattshed.protocol.masking import GROUP, real_numbers
from wattshed.protocol.messages import MASKED
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.sections import MAX_GROUP
from wattshed.protocol.secure_sum import Sum
from wattshed.protocol.tensors import Array, Tensors


@dataclass(frozen=True)
class _Group:
    labels: list[str]
    keys: Tensors
    sum: Sum
    clusters: list[int]  # that its sum is for
    bound_to: list[str] | None = None  # the survivors that it must have, if it was being opened

    @property
    def survivors(self) -> list[str]:
        return [label for label, kept in zip(self.labels, self.sum.survivors, strict=True) if kept]

    @property
    def can_open(self) -> bool:
        return self.sum.can_open and self.bound_to in (None, self.survivors)


class Summing:
    """One sum. `keys` are the sites' keys for masks, by label."""

    def __init__(
        self,
        exchange: Exchange,
        plan: AnyPlan,
        keys: Mapping[str, Array],
        questions: Sequence[Question],
    ) -> None:
        self.exchange, self.plan, self.keys, self.questions = exchange, plan, keys, questions
        self.asked = {label: one for one in questions for label in one.sites}
        self.min_group, self._total = plan.federation.min_group, Total()

    def total(
        self, fewest: int, begun: list[Opening], keep: Callable[[list[Opening]], None]
    ) -> Total:
        """A secure sum over fewer than `fewest` sites stays shut, so it can be tried again.

        Sites help to open only one sum for an answer. So `keep` is told of groups before they are
        opened, and a second try at the same question must pass them as `begun`.
        """
        if self.questions[0].header.kind in MASKED:
            self._over_all()
        elif self.plan.federation.secure_sum:
            self._in_groups(fewest, begun, keep)
        else:
            self._add(self.questions)
        return self._total

    def _answers(self, questions: Sequence[Question]) -> Iterator[tuple[str, Tensors]]:
        for label, answer in self.exchange.answers(questions):
            if isinstance(answer, str):
                self._total.refused[label] = answer
            else:
                self._total.heard.add(label)
                yield label, answer

    def _add(self, questions: Sequence[Question]) -> None:
        for label, answer in self._answers(questions):
            self._total.add([self.asked[label].header.cluster], answer, [label])

    def _keys_of(self, labels: Iterable[str]) -> Tensors:
        return {GROUP: np.array([self.keys[label] for label in labels])}

    def _over_all(self) -> None:
        """It opens only if every site answers."""
        keys, total = self._keys_of(sorted(self.asked)), self._total
        self._add([replace(one, tensors=one.tensors | keys) for one in self.questions])
        whole = total.sum if len(total.answered) == len(self.asked) else {}
        total.sum, total.sums = (
            {name: real_numbers(one, len(self.asked)) for name, one in whole.items()},
            {},
        )

    def _cluster_of(self, label: str) -> int:
        header = self.asked[label].header
        return header.cluster if header.kind == "train" else 0

    def _group(
        self, labels: list[str], clusters: list[int], bound_to: list[str] | None = None
    ) -> _Group:
        first = self.questions[0]
        shapes = answer_shapes(self.plan, first.header.kind, first.tensors)
        total = Sum(len(labels), self.min_group, shapes, self.plan.sends_half_bits)
        return _Group(labels, self._keys_of(labels), total, clusters, bound_to)

    def _groups(self, labels: Iterable[str]) -> Iterator[_Group]:
        """A cluster with too few sites for a sum of its own shares one with the next smallest."""
        by_cluster: dict[int, list[str]] = {}
        for label in sorted(labels):
            by_cluster.setdefault(self._cluster_of(label), []).append(label)
        pools = sorted(by_cluster.values(), key=len)
        while len(pools) > 1 and len(pools[0]) < self.min_group:
            pools = sorted([pools[0] + pools[1], *pools[2:]], key=len)
        for pool in pools:
            if len(pool) < self.min_group:
                self.exchange.report(
                    f"In {self.questions[0].header.title}, {', '.join(pool)} had too few others "
                    f"to be summed with: a secure sum takes {self.min_group} sites."
                )
                continue
            count, clusters = -(-len(pool) // MAX_GROUP), sorted(set(map(self._cluster_of, pool)))
            yield from (self._group(pool[start::count], clusters) for start in range(count))

    def _masking(self, group: _Group) -> Iterator[Question]:
        for one in self.questions:
            members = {n: one.sites[n] for n in group.bound_to or group.labels if n in one.sites}
            if members:
                yield Question(members, one.header, one.tensors | group.keys)

    def _opening(self, group: _Group) -> Iterator[Question]:
        for label in group.survivors:
            asked, tensors = self.asked[label], group.sum.opening_for(group.labels.index(label))
            header = asked.header.model_copy(update={"opening": True})
            yield Question({label: asked.sites[label]}, header, tensors | group.keys)

    def _masked(self, groups: list[_Group]) -> list[_Group]:
        of = {label: group for group in groups for label in group.bound_to or group.labels}
        for label, reply in self._answers(
            [one for group in groups for one in self._masking(group)]
        ):
            of[label].sum.add(of[label].labels.index(label), reply)
        return groups

    def _with_the_stranded(self, groups: list[_Group]) -> list[_Group]:
        """The groups that can open, once sites whose group fell short have been grouped anew."""
        whole, stranded = [group for group in groups if group.can_open], []
        for group in groups:
            if not (group.can_open or group.bound_to):
                stranded += group.survivors
            elif missing := sorted(set(group.bound_to or ()) - set(group.survivors)):
                title = self.questions[0].header.title
                self.exchange.report(f"In {title}, a sum stays shut without {', '.join(missing)}.")
        unbound = [group for group in whole if not group.bound_to]
        if unbound and 0 < len(stranded) < self.min_group:
            host = min(unbound, key=lambda group: len(group.survivors))
            whole, stranded = [one for one in whole if one is not host], stranded + host.survivors
        return whole + [one for one in self._masked(list(self._groups(stranded))) if one.can_open]

    def _in_groups(
        self, fewest: int, begun: list[Opening], keep: Callable[[list[Opening]], None]
    ) -> None:
        begun = [one for one in begun if self.asked.keys() & one.survivors]
        free = self.asked.keys() - {label for one in begun for label in one.survivors}
        # A member that has left took its key with it.
        intact = [one for one in begun if self.keys.keys() >= set(one.members)]
        self._total.has_lost_sum = len(intact) < len(begun)
        groups = self._masked([*(self._group(*one) for one in intact), *self._groups(free)])
        groups = self._with_the_stranded(groups)
        if sum(len(group.survivors) for group in groups) < fewest:
            return
        keep(
            begun
            + [
                Opening(one.labels, one.clusters, one.survivors)
                for one in groups
                if not one.bound_to
            ]
        )
        shares = dict(self._answers([one for group in groups for one in self._opening(group)]))
        for group in groups:
            self._open(
                group, {group.labels.index(n): shares[n] for n in group.survivors if n in shares}
            )

    def _open(self, group: _Group, shares: dict[int, Tensors]) -> None:
        asked, opened = self.questions[0], group.sum.opened(shares)
        flaw: str | None = "could not be opened, as too many of them left"
        if opened is not None:
            flaw = flaw_in_answer(
                self.plan, asked.header.kind, asked.tensors, opened, len(group.survivors)
            )
        if opened is None or flaw:
            whose = f"In {asked.header.title}, the sum of {', '.join(group.survivors)}"
            self.exchange.report(f"{whose} was dropped: it {flaw}.")
        else:
            self._total.add(group.clusters, opened, group.survivors)
