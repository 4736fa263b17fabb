"""Clustering a study's sites: K-means over the relay, with every sum masked."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from wattshed.models.forecasting.history import WEEK
from wattshed.orchestrator.clusters import (
    Clusters,
    Membership,
    PeriodClusters,
    modal_clusters,
    renumbered,
)
from wattshed.orchestrator.engine import Engine
from wattshed.orchestrator.kmeans import GROWTH_CYCLES, Search, best_of, grow, indices_of, lloyd
from wattshed.orchestrator.questions import Sites
from wattshed.orchestrator.rounds import too_few_sites
from wattshed.protocol.errors import InputError
from wattshed.protocol.messages import MAX_CLUSTERING_STEPS, Kind
from wattshed.protocol.tensors import Array, Tensors, halved


def _next_step(engine: Engine) -> int:
    """Sites answer each step once, so the count outlives a kill."""
    if engine.progress.clustering_steps >= MAX_CLUSTERING_STEPS:
        raise InputError(
            f"Clustering has used the {MAX_CLUSTERING_STEPS} steps that owners approved. "
            "Start another study with `wattshed study new --plan`."
        )
    engine.progress.clustering_steps += 1
    engine.save()
    return engine.progress.clustering_steps


class SiteCurves:
    """The sites that answered the roll call. One that misses a question is left out after it."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.addresses = engine.consenting()
        question = engine.question("roll_call", self.addresses, {}, number=_next_step(engine))
        answers = dict(engine.exchange.answers([question]))
        roll = {label: answer for label, answer in answers.items() if isinstance(answer, dict)}
        idle = {label for label in answers.keys() - roll if answers[label] == "no_examples"}
        engine.progress.onlookers = sorted(idle)
        if len(roll) < engine.plan.federation.fewest_in_a_round:
            raise too_few_sites(engine, "Clustering", len(roll))
        self.names = sorted(roll)
        self.trains_in = np.array([roll[name]["trains_in"] > 0 for name in self.names]).T
        self.present = np.ones(len(self.names), bool)

    def _sites(self, places: Iterable[int]) -> Sites:
        return {self.names[place]: self.addresses[self.names[place]] for place in places}

    def nearest(self, searches: Sequence[Search]) -> Array:
        tensors = _described(searches, [len(one.centroids) for one in searches], centroids=True)
        if self.engine.plan.is_adaptive:
            tensors |= halved({"centroids": tensors["centroids"]})
        sites = self._sites(np.flatnonzero(self.present))
        labels = np.full((len(searches), len(self.names)), -1)
        self.present[:] = False
        question = self.engine.question("assign", sites, tensors, number=_next_step(self.engine))
        for name, answer in self.engine.exchange.answers([question]):
            if isinstance(answer, dict):
                place = self.names.index(name)
                labels[:, place], self.present[place] = answer["labels"], True
        return labels

    def _summed(self, kind: Kind, searches: Sequence[Search]) -> Tensors | None:
        labels = np.array([search.labels for search in searches], np.float32)
        if not (labels[:, ~self.present] >= 0).any():
            counts, step = [len(search.sizes) for search in searches], _next_step(self.engine)
            tensors = _described(searches, counts, centroids=kind == "spreads")
            ask = partial(self.engine.question, kind, number=step)
            total = self.engine.ask(
                [
                    ask(self._sites([place]), tensors | {"labels": labels[:, place]})
                    for place in np.flatnonzero(self.present).tolist()
                ]
            )
            self.present &= np.isin(self.names, total.answered)
            if total.sum:
                return total.sum
        for search in searches:
            search.labels[~self.present] = -1
        return None

    def sums(self, searches: Sequence[Search]) -> Tensors | None:
        return self._summed("sums", searches)

    def distances(self, searches: Sequence[Search]) -> Tensors | None:
        return self._summed("spreads", searches)

    def typical_weeks(self, final: Membership) -> Array | None:
        search = Search(0, 0, np.array([final.get(name, -1) for name in self.names]))
        total = self._summed("shapes", [search])
        return total["curves"] / search.sizes[:, None] if total else None

    def membership(self, labels: Array) -> Membership:
        return {name: int(n) for name, n in zip(self.names, labels, strict=True) if n >= 0}


def _described(searches: Sequence[Search], counts: list[int], *, centroids: bool) -> Tensors:
    periods = [search.period for search in searches]
    tensors = {"periods": np.array(periods, np.float32), "counts": np.array(counts, np.float32)}
    if centroids:
        tensors["centroids"] = np.concat([one.centroids for one in searches], dtype=np.float32)
    return tensors


def _starts(curves: SiteCurves, earlier: Membership) -> list[Search]:
    """Fixed clusters that an earlier study found carry on, if each still has enough sites."""
    plan = curves.engine.plan
    clustering, labels = plan.clustering, np.array([earlier.get(n, -1) for n in curves.names])
    count = len(set(earlier.values()))
    carried = Search(0, count, np.where(curves.trains_in[0], labels, -1))
    fits = 1 < count <= clustering.most_clusters and clustering.clusters in (None, count)
    if fits and not plan.is_adaptive and (carried.sizes >= plan.min_cluster).sum() == count:
        return [carried]
    searches = [
        Search(period, most, np.where(present, 0, -1))
        for period, present in enumerate(curves.trains_in)
        for most in clustering.counts_tried
    ]
    # A period's clusters serve for only a few steps, so they get one cycle more than reaches k.
    cycles = (clustering.most_clusters - 1).bit_length() + 1 if plan.is_adaptive else GROWTH_CYCLES
    grow(searches, curves, plan.min_cluster, plan.training.seed, cycles)
    return searches


def _periods(curves: SiteCurves, earlier: Membership) -> list[PeriodClusters]:
    """A period with too few sites to sum over is one cluster."""
    plan = curves.engine.plan
    min_sites, edges = plan.min_cluster, plan.period_edges
    periods = [
        PeriodClusters(first_day=edges[n] if edges else None, sites={}, indices=[])
        for n in range(len(curves.trains_in))
    ]
    searches = _starts(curves, earlier)
    lloyd([one for one in searches if one.sizes.sum() >= min_sites], curves, min_sites)
    chosen = [curves.membership(np.where(row & curves.present, 0, -1)) for row in curves.trains_in]
    for number, found in groupby(
        indices_of(searches, curves, min_sites), lambda one: one[0].period
    ):
        tried, indices = zip(*found, strict=True)
        periods[number].indices = list(indices)
        chosen[number] = curves.membership(tried[best_of(indices)].labels)
    numbered = renumbered(chosen, earlier, plan.clustering.most_clusters)
    for period, sites in zip(periods, numbered, strict=True):
        period.sites = sites
    return periods


def find_clusters(engine: Engine, earlier: Membership) -> Clusters:
    curves, plan = SiteCurves(engine), engine.plan
    periods = _periods(curves, earlier)
    while curves.present.sum() >= plan.federation.fewest_in_a_round:
        stayed = curves.membership(np.where(curves.present, 0, -1))
        known = [{s: n for s, n in one.sites.items() if s in stayed} for one in periods]
        final = modal_clusters(known, plan.min_cluster)
        weeks = curves.typical_weeks(final) if any(final.values()) else np.zeros((1, WEEK))
        if weeks is not None:
            if not plan.is_adaptive:
                periods[0].sites = final
            return Clusters(periods=periods, final=final, typical_weeks=weeks.tolist())
    raise too_few_sites(engine, "Clustering", int(curves.present.sum()))


def nearest_weeks(engine: Engine, sites: Sites, weeks: Array) -> Membership:
    """Which of these each site finds nearest its own. A private study can ask a site only once."""
    tensors = _described([Search(0, 0, np.empty(0), weeks)], [len(weeks)], centroids=True)
    number = 1 if engine.plan.dp_sgd else _next_step(engine)
    answers = engine.exchange.answers([engine.question("match", sites, tensors, number=number)])
    return {label: max(int(one["labels"][0]), 0) for label, one in answers if isinstance(one, dict)}


class Latecomers:
    """Sites that approved, or came back, after clustering. Each is asked once in a run."""

    def __init__(
        self,
        engine: Engine,
        clusters: Clusters | None,
        match: Callable[[Engine, Sites, Array], Membership],
    ) -> None:
        self.engine, self.clusters, self.match = engine, clusters, match
        self._asked = {*engine.progress.onlookers, *(clusters.final if clusters else ())}

    def admit(self) -> None:
        """To the fixed cluster whose typical week each finds nearest its own."""
        engine, clusters = self.engine, self.clusters
        sites = {n: at for n, at in engine.consenting().items() if n not in self._asked}
        if not (clusters and sites) or engine.progress.averaged:
            return
        self._asked |= sites.keys()
        if engine.plan.is_adaptive or engine.progress.clustering_steps >= MAX_CLUSTERING_STEPS:
            engine.report(f"Sites that missed clustering, and only get the model: {len(sites)}.")
            return
        clusters.final |= self.match(engine, sites, np.array(clusters.typical_weeks))
        clusters.periods[0].sites = clusters.final
        engine.study.save(clusters)
