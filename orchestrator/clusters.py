"""Who belongs with whom in each period, and how models pass from one period to the next."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
from pydantic import BaseModel, Field

from wattshed.protocol.files import Record
from wattshed.protocol.tensors import Tensors

Membership = dict[str, int]  # clusters by the site's label
Models = dict[int, Tensors]  # weights by cluster


class Indices(BaseModel):
    """How well one search separated the sites. With one cluster there are no indices."""

    asked: int
    clusters: int  # once small ones have merged
    davies_bouldin: float | None
    calinski_harabasz: float | None


class PeriodClusters(BaseModel):
    first_day: date | None
    sites: Membership
    indices: list[Indices]


class Clusters(Record):
    periods: list[PeriodClusters]
    final: Membership = Field(default_factory=dict)  # numbered from 0, with none left out
    typical_weeks: list[list[float]] = Field(default_factory=list)  # of each final cluster


def renumbered(periods: Sequence[Membership], earlier: Membership, most: int) -> list[Membership]:
    """Give each period's clusters the numbers that their members have held most so far."""
    from scipy.optimize import linear_sum_assignment  # slow to load

    held: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for site, cluster in earlier.items():
        held[site][cluster] += 1
    result = []
    for membership in periods:
        overlap = np.zeros((max(membership.values(), default=-1) + 1, most))
        for site, cluster in membership.items():
            overlap[cluster] += [held[site][number] for number in range(most)]
        numbers = linear_sum_assignment(overlap, maximize=True)[1]
        result.append({site: int(numbers[cluster]) for site, cluster in membership.items()})
        for site, cluster in result[-1].items():
            held[site][cluster] += 1
    return result


def modal_clusters(periods: Sequence[Membership], min_sites: int) -> Membership:
    """Each site's most frequent cluster, the later held on a tie. Numbers close up from 0.

    A cluster that too few end in is dissolved, and they take their next most frequent.
    """
    held: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for age, membership in enumerate(periods):
        for site, cluster in membership.items():
            held[site][cluster] += len(periods) ** 2 + age
    open_clusters = Counter(cluster for one in periods for cluster in one.values())
    while True:
        final = {
            site: max(open_clusters, key=lambda cluster: (counts[cluster], open_clusters[cluster]))
            for site, counts in held.items()
        }
        sizes = Counter(final.values())
        smallest = min(open_clusters, key=sizes.__getitem__)
        if sizes[smallest] >= min_sites or len(open_clusters) == 1:
            return {site: sorted(sizes).index(cluster) for site, cluster in final.items()}
        del open_clusters[smallest]


def _averaged(models: Models, shares: Mapping[int, int], blank: Tensors) -> Tensors:
    """A tensor that is still `blank`, such as an unmetered appliance's head, dilutes no other."""
    if len(shares) == 1:
        return models[next(iter(shares))]
    result = {}
    for name, unset in blank.items():
        trained = [n for n in shares if not np.array_equal(models[n][name], unset)] or [*shares]
        tensors, weights = [models[n][name] for n in trained], [shares[n] for n in trained]
        result[name] = np.average(tensors, 0, weights).astype(np.float32)
    return result


def handed_over(models: Models, old: Membership, new: Membership, blank: Tensors) -> Models:
    """Each old cluster's weights go to the new one that most of its members move to.

    A new cluster that gets several averages them by who moved. One that gets none takes the
    weights that most of its own members had, or, if they are all new, the average of all.
    """
    moves = Counter((old[site], new[site]) for site in sorted(new) if old.get(site) in models)
    heirs: dict[int, int] = {}
    for (source, target), _ in moves.most_common():
        heirs.setdefault(source, target)
    result = {}
    for cluster in sorted(set(new.values())):
        arrivals = Counter({source: n for (source, to), n in moves.items() if to == cluster})
        givers = {source: n for source, n in arrivals.items() if heirs[source] == cluster}
        givers = givers or dict(arrivals.most_common(1)) or dict.fromkeys(models, 1)
        result[cluster] = _averaged(models, givers, blank)
    return result


def moved_on(
    models: Models, old: Membership, new: Membership, blank: Tensors
) -> tuple[Models, Membership]:
    """The next period's models, and which one each site holds, absent sites included.

    A cluster most of whose members are absent keeps its weights for them, under a number below
    zero. Other absent sites go where most of their cluster went.
    """
    result, holders = handed_over(models, old, new, blank), dict(new)
    for cluster in sorted(models):
        members = sorted(site for site in old if old[site] == cluster)
        absent = [site for site in members if site not in new]
        if not absent:
            continue
        if 2 * len(absent) > len(members):
            result[place := min(0, *result) - 1] = models[cluster]
        else:
            ((place, _),) = Counter(new[site] for site in members if site in new).most_common(1)
        holders |= dict.fromkeys(absent, place)
    return result, holders
