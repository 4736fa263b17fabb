"""Clusters for a private study: each site makes one noised choice among simulated typical weeks."""

from collections import Counter

import numpy as np

from wattshed.models.curves import nearest, typical_week
from wattshed.models.forecasting.history import DAY, History, weekdays
from wattshed.models.simulator.buildings import BUILDINGS
from wattshed.models.simulator.weather import simulate_weather
from wattshed.orchestrator.clustering import nearest_weeks
from wattshed.orchestrator.clusters import Clusters, Membership, PeriodClusters
from wattshed.orchestrator.engine import Engine
from wattshed.orchestrator.questions import Sites
from wattshed.orchestrator.rounds import too_few_sites
from wattshed.protocol.plan import Plan
from wattshed.protocol.tensors import Array

BUILDINGS_OF_A_KIND = 60
DAYS = 28


def public_centroids(plan: Plan) -> Array:
    from scipy.cluster.vq import kmeans2  # slow to load

    rng, days, weeks = np.random.default_rng(plan.training.seed), np.arange(DAYS), []
    for building in [*BUILDINGS.values()] * BUILDINGS_OF_A_KIND:
        demand_w = building(rng, weekdays(days), simulate_weather(rng, DAYS, rng.uniform(0, 365)))
        weeks.append(typical_week(History(0, demand_w, np.empty((2, DAYS * DAY)), days[:0])))
    return np.asarray(
        kmeans2(np.array(weeks), plan.clustering.public_clusters, minit="++", rng=rng)[0]
    )


def choose_clusters(engine: Engine) -> Clusters:
    """Sites that chose a centroid with too few others move to the nearest that is left."""
    plan, centroids = engine.plan, public_centroids(engine.plan)
    chosen = nearest_weeks(engine, engine.consenting(), centroids)
    if len(chosen) < plan.federation.fewest_in_a_round:
        raise too_few_sites(engine, "Clustering", len(chosen))
    while len(sizes := Counter(chosen.values())) > 1:
        smallest, *others = sorted(sizes, key=lambda cluster: (sizes[cluster], cluster))
        if sizes[smallest] >= plan.min_cluster:
            break
        heir = others[nearest(centroids[smallest], centroids[others])]
        chosen = {site: heir if one == smallest else one for site, one in chosen.items()}
    kept = sorted(sizes)
    final = {site: kept.index(cluster) for site, cluster in sorted(chosen.items())}
    period = PeriodClusters(first_day=None, sites=final, indices=[])
    return Clusters(periods=[period], final=final, typical_weeks=centroids[kept].tolist())


def nearest_chosen(engine: Engine, sites: Sites, weeks: Array) -> Membership:
    """For latecomers. They get the same question, since one may have answered it too late."""
    centroids = public_centroids(engine.plan)
    chosen = nearest_weeks(engine, sites, centroids)
    return {site: nearest(centroids[choice], weeks) for site, choice in chosen.items()}
