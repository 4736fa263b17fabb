"""The engine's one operation: ask these sites a query, and get the sum of their answers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wattshed.models.answers import answer_shapes, flaw_in_answer
from wattshed.orchestrator.exchange import Exchange
from wattshed.orchestrator.questions import Question, Total
from wattshed.protocol.masking import GROUP, real_numbers
from wattshed.protocol.messages import MASKED
from wattshed.protocol.plan import MAX_GROUP, AnyPlan
from wattshed.protocol.secure_sum import Sum
from wattshed.protocol.tensors import Array, Tensors

Asked = dict[str, Question]  # by the site's label


@dataclass(frozen=True)
class _Group:
    cluster: int
    labels: list[str]
    keys: Tensors
    sum: Sum

    @property
    def survivors(self) -> list[str]:
        return [label for label, kept in zip(self.labels, self.sum.survivors, strict=True) if kept]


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
        self._total = Total()

    def total(self, fewest: int = 1) -> Total:
        """A secure sum over fewer than `fewest` sites stays shut, so it can be tried again."""
        if self.asked and self.questions[0].header.kind in MASKED:
            self._over_all()
        elif self.plan.federation.secure_sum:
            self._in_groups(fewest)
        else:
            self._add(self.questions)
        return self._total

    def _answers(self, questions: Sequence[Question]) -> Iterator[tuple[str, Tensors]]:
        for label, answer in self.exchange.answers(questions):
            if isinstance(answer, str):
                self._total.refused[label] = answer
            else:
                yield label, answer

    def _add(self, questions: Sequence[Question]) -> None:
        for label, answer in self._answers(questions):
            self._total.add(self.asked[label].header.cluster, answer, [label])

    def _keys_of(self, labels: Iterable[str]) -> Tensors:
        return {GROUP: np.array([self.keys[label] for label in labels])}

    def _over_all(self) -> None:
        """It opens only if every site answers."""
        keys, total = self._keys_of(sorted(self.asked)), self._total
        self._add([replace(one, tensors=one.tensors | keys) for one in self.questions])
        whole = total.sums if len(total.answered) == len(self.asked) else {}
        total.sums = {
            n: {name: real_numbers(one) for name, one in sums.items()} for n, sums in whole.items()
        }

    def _groups(self, labels: Iterable[str]) -> Iterator[_Group]:
        """The same sites make the same groups, so a resumed round can open its sums again."""
        pools, min_group = defaultdict(list), self.plan.federation.min_group
        for label in sorted(labels):
            header = self.asked[label].header
            pools[header.cluster if header.kind == "train" else 0].append(label)
        for cluster, pool in pools.items():
            first = self.asked[pool[0]]
            shapes = answer_shapes(self.plan, first.header.kind, first.tensors)
            count = -(-len(pool) // MAX_GROUP)
            for members in (pool[start::count] for start in range(count)):
                if len(members) >= min_group:
                    yield _Group(
                        cluster,
                        members,
                        self._keys_of(members),
                        Sum(len(members), min_group, shapes),
                    )
                else:
                    self.exchange.report(
                        f"In {first.header.title}, {', '.join(members)} had too few others to be "
                        f"summed with: a secure sum takes {min_group} sites."
                    )

    def _to(self, label: str, tensors: Tensors, *, opening: bool = False) -> Question:
        asked = self.asked[label]
        header = asked.header.model_copy(update={"opening": opening})
        return Question({label: asked.sites[label]}, header, tensors)

    def _masked(self, labels: Iterable[str]) -> list[_Group]:
        groups = list(self._groups(labels))
        of = {label: group for group in groups for label in group.labels}
        questions = [self._to(label, self.asked[label].tensors | of[label].keys) for label in of]
        for label, reply in self._answers(questions):
            of[label].sum.add(of[label].labels.index(label), reply)
        return groups

    def _in_groups(self, fewest: int) -> None:
        groups = self._masked(self.asked)
        groups += self._masked(
            label for one in groups if not one.sum.can_open for label in one.survivors
        )
        groups = [group for group in groups if group.sum.can_open]
        if sum(len(group.survivors) for group in groups) < fewest:
            return
        openings = [
            self._to(label, one.sum.opening_for(one.labels.index(label)) | one.keys, opening=True)
            for one in groups
            for label in one.survivors
        ]
        shares = dict(self._answers(openings))
        for group in groups:
            self._open(
                group, {group.labels.index(n): shares[n] for n in group.survivors if n in shares}
            )

    def _open(self, group: _Group, shares: dict[int, Tensors]) -> None:
        asked, opened = self.asked[group.labels[0]], group.sum.opened(shares)
        flaw: str | None = "could not be opened, as too many of them left"
        if opened is not None:
            flaw = flaw_in_answer(self.plan, asked.header.kind, asked.tensors, opened)
        if opened is None or flaw:
            whose = f"In {asked.header.title}, the sum of {', '.join(group.survivors)}"
            self.exchange.report(f"{whose} was dropped: it {flaw}.")
        else:
            self._total.add(group.cluster, opened, group.survivors)
