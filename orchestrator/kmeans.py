"""K-means from labels and sums alone. It never holds a site's curve.

A search is one period's clustering into at most k clusters. All searches advance together, so an
iteration is two exchanges however many there are: centroids out and labels back, then sums. Small
clusters merge between the two, so no sum is ever taken over fewer than `min_sites`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from wattshed.orchestrator.clusters import Indices
from wattshed.protocol.tensors import Array, Tensors

MAX_ITERATIONS = 50
GROWTH_CYCLES = 10
NUDGE = 1e-2
IDENTICAL = 1e-4  # a cluster with less inertia than this is one curve, up to rounding


@dataclass
class Search:
    period: int
    most: int
    labels: Array  # [sites]: -1 for a site that is absent, or not yet placed
    centroids: Array = field(default_factory=lambda: np.empty((0, 0)))
    inertia: Array = field(default_factory=lambda: np.empty(0))  # by cluster

    @property
    def sizes(self) -> Array:
        return np.bincount(self.labels[self.labels >= 0])


class Curves(Protocol):
    """The sites, as K-means may question them."""

    def nearest(self, searches: Sequence[Search]) -> Array:
        """[searches, sites]: each site's nearest centroid, or -1."""

    def sums(self, searches: Sequence[Search]) -> Tensors | None:
        """`curves` and `squares` by cluster. None if a site left, whose labels are now -1."""

    def distances(self, searches: Sequence[Search]) -> Tensors | None:
        """`distances` to the centroid by cluster, or None likewise."""


def _merge_small(search: Search, min_sites: int) -> None:
    """The smallest cluster joins the nearest until all are large enough. Numbers close up."""
    placed = search.labels >= 0
    while len(clusters := np.unique(search.labels[placed])) > 1:
        smallest = clusters[search.sizes[clusters].argmin()]
        if search.sizes[smallest] >= min_sites:
            break
        others = clusters[clusters != smallest]
        apart = np.zeros(len(others))
        if len(search.centroids):
            apart = np.square(search.centroids[others] - search.centroids[smallest]).sum(axis=1)
        search.labels[search.labels == smallest] = others[apart.argmin()]
    search.labels[placed] = np.searchsorted(clusters, search.labels[placed])
    if len(search.centroids):
        search.centroids = search.centroids[clusters]


def _by_search(searches: Sequence[Search], rows: Array) -> list[Array]:
    return np.split(rows, np.cumsum([len(search.sizes) for search in searches])[:-1])


def _large_enough(searches: Sequence[Search], min_sites: int) -> list[Search]:
    for search in searches:
        _merge_small(search, min_sites)
    return [search for search in searches if search.sizes.sum() >= min_sites]


def _recentre(searches: Sequence[Search], curves: Curves, min_sites: int) -> list[Search]:
    """Returns the searches that still have enough sites."""
    while (kept := _large_enough(searches, min_sites)) and not (total := curves.sums(kept)):
        pass
    if kept:
        assert total is not None
        parts = _by_search(kept, total["curves"]), _by_search(kept, total["squares"])
        for search, summed, squares in zip(kept, *parts, strict=True):
            search.centroids = summed / search.sizes[:, None]
            search.inertia = np.maximum(squares - (summed * search.centroids).sum(axis=1), 0)
    return kept


def _reassigned(searches: Sequence[Search], curves: Curves, min_sites: int) -> list[Search]:
    """One iteration. Returns the searches that have not yet settled."""
    changed = []
    for search, labels in zip(searches, curves.nearest(searches) if searches else (), strict=True):
        are_means = len(search.centroids) == len(search.inertia)  # not so at a start or a split
        before, search.labels = search.labels, labels
        _merge_small(search, min_sites)
        if not are_means or (search.labels != before).any():
            changed.append(search)
    return _recentre(changed, curves, min_sites)


def _split_all(search: Search, min_sites: int, seed: list[int]) -> bool:
    """Put a twin beside each centroid with sites to spare, so they part along a random line."""
    able = (search.sizes >= 2 * min_sites) & (search.inertia > IDENTICAL) & (search.most > 1)
    rng = np.random.default_rng([*seed, search.period, search.most])  # no search sways another
    nudges = rng.normal(0, NUDGE, search.centroids[able].shape)
    twins = search.centroids[able] + nudges
    search.centroids[able] -= nudges
    search.centroids = np.vstack([search.centroids, twins])
    return bool(able.any())


def _merge_down(search: Search) -> None:
    """By Ward's rule: the pair whose merging adds the least inertia, until few enough are left."""
    while len(sizes := search.sizes) > search.most:
        centroids = search.centroids
        products = centroids @ centroids.T
        apart = products.diagonal()[:, None] + products.diagonal() - 2 * products
        costs = apart * sizes[:, None] * sizes / (sizes[:, None] + sizes)
        costs[np.tril_indices(len(sizes))] = np.inf
        kept, gone = pair = list(np.unravel_index(costs.argmin(), costs.shape))
        centroids[kept] = np.average(centroids[pair], 0, sizes[pair])
        search.inertia[kept] += search.inertia[gone] + costs[kept, gone]
        search.centroids = np.delete(centroids, gone, 0)
        search.inertia = np.delete(search.inertia, gone)
        search.labels[search.labels == gone] = kept
        search.labels[search.labels > gone] -= 1


def grow(
    searches: Sequence[Search],
    curves: Curves,
    min_sites: int,
    seed: int,
    cycles: int = GROWTH_CYCLES,
) -> None:
    """Find a start by splitting and merging, since a start at chosen sites needs their curves."""
    searches = _recentre(searches, curves, min_sites)
    for cycle in range(cycles):
        split = [search for search in searches if _split_all(search, min_sites, [seed, cycle])]
        _reassigned(split, curves, min_sites)
        searches = [search for search in split if search.sizes.sum() >= min_sites]
        for search in searches:
            _merge_down(search)


def lloyd(searches: Sequence[Search], curves: Curves, min_sites: int) -> None:
    """From each search's centroids if it has any, or else its labels, until no label changes."""
    moving = [search for search in searches if len(search.centroids)]
    moving += _recentre([one for one in searches if not len(one.centroids)], curves, min_sites)
    for _ in range(MAX_ITERATIONS):
        moving = _reassigned(moving, curves, min_sites)


def _indices(search: Search, distances: Array) -> Indices:
    sizes, centroids = search.sizes, search.centroids
    count, sites = len(sizes), sizes.sum()
    davies_bouldin = calinski_harabasz = None
    if 1 < count < sites:
        apart = np.linalg.norm(centroids[:, None] - centroids, axis=2)
        spreads = distances / sizes
        alike = (spreads[:, None] + spreads) / np.where(apart > 0, apart, np.inf)
        davies_bouldin = alike.max(axis=1).mean()
        between = sizes @ np.square(centroids - sizes @ centroids / sites).sum(axis=1)
        within = max(search.inertia.sum(), IDENTICAL)
        calinski_harabasz = between / (count - 1) / (within / (sites - count))
    return Indices(
        asked=search.most,
        clusters=count,
        davies_bouldin=davies_bouldin,
        calinski_harabasz=calinski_harabasz,
    )


def indices_of(
    searches: Sequence[Search], curves: Curves, min_sites: int
) -> list[tuple[Search, Indices]]:
    """For each search that has enough sites."""
    while kept := _recentre(searches, curves, min_sites):
        if total := curves.distances(kept):
            parts = _by_search(kept, total["distances"])
            return [(one, _indices(one, part)) for one, part in zip(kept, parts, strict=True)]
    return []


def best_of(found: Sequence[Indices]) -> int:
    """The place of the best rank on both indices together. Davies-Bouldin settles a tie."""
    values = {
        place: (one.davies_bouldin, -one.calinski_harabasz)
        for place, one in enumerate(found)
        if one.davies_bouldin is not None and one.calinski_harabasz is not None
    }

    def standing(place: int) -> tuple[int, float]:
        rivals = set(values.values())
        ahead = sum(rival[n] < values[place][n] for rival in rivals for n in (0, 1))
        return ahead, values[place][0]

    return min(values, key=standing, default=0)
