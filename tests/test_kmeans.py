"""K-means from sums, against scikit-learn on the pooled curves, and what follows from labels."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score, davies_bouldin_score

from wattshed.orchestrator.clusters import handed_over, modal_clusters, moved_on, renumbered
from wattshed.orchestrator.kmeans import Search, best_of, grow, indices_of, lloyd

seeds = st.integers(0, 2**16)


class Pooled:
    """Answers for all sites at once, and notes the size of every cluster that it sums over."""

    def __init__(self, curves):
        self.curves, self.summed_sizes = curves, []

    def nearest(self, searches):
        apart = (np.square(self.curves[:, None] - one.centroids).sum(2) for one in searches)
        return np.array([one.argmin(1) for one in apart])

    def _summed(self, searches, values):
        self.summed_sizes += [size for one in searches for size in one.sizes]
        return np.concat([np.eye(len(one.sizes))[one.labels].T @ values(one) for one in searches])

    def sums(self, searches):
        return {
            "curves": self._summed(searches, lambda _: self.curves),
            "squares": self._summed(searches, lambda _: np.square(self.curves).sum(1)),
        }

    def distances(self, searches):
        def to_centroid(one):
            return np.linalg.norm(self.curves - one.centroids[one.labels], axis=1)

        return {"distances": self._summed(searches, to_centroid)}


def searched(curves, counts, min_sites, seed=0):
    pooled = Pooled(curves)
    searches = [Search(0, most, np.zeros(len(curves), int)) for most in counts]
    grow(searches, pooled, min_sites, seed)
    lloyd(searches, pooled, min_sites)
    return pooled, indices_of(searches, pooled, min_sites)


@given(seeds, st.integers(2, 6))
def test_from_the_same_start_it_matches_scikit_learn(seed, count):
    curves = np.random.default_rng(seed).normal(size=(40, 12))
    expected = KMeans(count, init=curves[:count], n_init=1, tol=0).fit(curves)
    search = Search(0, count, np.full(40, -1), centroids=curves[:count].copy())
    lloyd([search], Pooled(curves), 1)
    ((_, indices),) = indices_of([search], Pooled(curves), 1)

    np.testing.assert_array_equal(search.labels, expected.labels_)
    np.testing.assert_allclose(search.centroids, expected.cluster_centers_, atol=1e-12)
    assert indices.davies_bouldin == pytest.approx(davies_bouldin_score(curves, search.labels))
    assert indices.calinski_harabasz == pytest.approx(
        calinski_harabasz_score(curves, search.labels)
    )


@given(seeds, st.integers(2, 6))
def test_the_indices_pick_the_planted_clusters(seed, count):
    rng = np.random.default_rng(seed)
    planted = np.arange(7 * count) % count
    curves = rng.normal(size=(count, 48))[planted] + rng.normal(0, 0.15, (len(planted), 48))
    searches, indices = zip(*searched(curves, range(2, 9), 3, seed)[1], strict=True)
    assert adjusted_rand_score(searches[best_of(indices)].labels, planted) == 1


@given(seeds, st.integers(5, 30), st.integers(1, 5))
def test_no_cluster_and_no_sum_has_fewer_sites_than_the_minimum(seed, sites, min_sites):
    curves = np.random.default_rng(seed).standard_cauchy((sites, 6))
    pooled, found = searched(curves, [2, 5], min_sites, seed)
    assert min(pooled.summed_sizes) >= min_sites
    for search, indices in found:
        assert search.sizes.sum() == sites
        assert indices.clusters == len(search.sizes) <= search.most


def test_a_small_cluster_merges_into_the_nearest():
    curves = np.array([[0.0], [0.1], [0.2], [10], [10.1], [10.2], [14], [14.1]])
    search = Search(0, 3, np.full(8, -1), centroids=curves[[0, 3, 6]])
    lloyd([search], Pooled(curves), 3)
    assert search.labels.tolist() == [0, 0, 0, 1, 1, 1, 1, 1]


def test_identical_sites_make_one_cluster_with_no_indices():
    ((_, indices),) = searched(np.ones((9, 5)), [3], 3)[1]
    assert (indices.clusters, indices.davies_bouldin) == (1, None)


def membership(clusters):
    return {site: int(n) for site, n in zip("abcdefghi", clusters, strict=False) if n != "-"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("000111", "111000", {0: 10, 1: 0}),  # by majority
        ("000111", "001111", {0: 0, 1: 10}),  # a minority brings no weights
        ("000011", "000000", {0: 10 / 3}),  # several hand over to one
        ("000001", "000112", {0: 0, 1: 0, 2: 10}),  # none hands over to cluster 1
        ("01----", "--0000", {0: 5}),  # all its members are new
    ],
)
def test_weights_follow_most_of_a_clusters_members(old, new, expected):
    models = {0: {"w": np.zeros(1, np.float32)}, 1: {"w": np.full(1, 10, np.float32)}}
    handed = handed_over(models, membership(old), membership(new), {"w": np.ones(1)})
    assert {n: weights["w"][0] for n, weights in handed.items()} == pytest.approx(expected)


def test_a_tensor_that_one_cluster_never_trained_is_not_averaged_in():
    models = {0: {"w": np.zeros(1)}, 1: {"w": np.ones(1)}}
    assert handed_over(models, membership("0011"), membership("0000"), models[0])[0]["w"] == 1


def test_a_mostly_absent_cluster_keeps_its_weights_and_other_absentees_follow_theirs():
    models = {0: {"w": np.zeros(1)}, 1: {"w": np.ones(1)}}
    moved, holders = moved_on(models, membership("000111"), membership("33-3--"), {"w": [5]})
    assert (holders["c"], holders["d"]) == (3, 3)
    assert moved[holders["e"]] is moved[holders["f"]] is models[1]


def test_a_cluster_keeps_its_number_through_a_period_that_differs():
    periods = map(membership, ["000111222", "222000111", "000000111", "111222000"])
    numbered = renumbered(list(periods), {}, 4)
    assert numbered[0] == numbered[1] == numbered[3]
    assert numbered[2]["i"] == numbered[0]["i"]


def test_a_site_ends_in_its_most_frequent_cluster_that_is_large_enough():
    periods = [membership(one) for one in ("0003335", "0033335", "0003333")]
    assert modal_clusters(periods, 1) == membership("0001112")
    assert modal_clusters(periods, 3) == membership("0001111")


@given(st.lists(st.text("0123-", min_size=9, max_size=9), min_size=1, max_size=6))
def test_final_clusters_are_numbered_without_holes_and_hold_the_minimum(periods):
    final = modal_clusters([membership(one) for one in ("000000000", *periods)], 3)
    sizes = Counter(final.values())
    assert sorted(sizes) == list(range(len(sizes)))
    assert min(sizes.values()) >= 3
