"""The end of a study at a site: the models that it is offered, and what it keeps."""

from dataclasses import dataclass

import numpy as np

from wattshed.datasites.queries import Query, Refused, require
from wattshed.datasites.results import HomeResults, Kept
from wattshed.models.answers import no_scores, scores_of
from wattshed.models.disaggregation.findings import Findings
from wattshed.models.forecasting.history import WEEK
from wattshed.models.model_file import WEEKS, ModelFile, Stored
from wattshed.models.tasks import shared_model
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.tensors import Array, Shapes, Tensors, under


@dataclass(frozen=True)
class Offer:
    """A site with a cluster is offered that one model. Any other is offered all, and picks."""

    models: list[Tensors]
    weeks: Array
    first_cluster: int


def offer_in(query: Query, plan: AnyPlan, shapes: Shapes) -> Offer:
    weeks = query.tensors.get(WEEKS, np.empty(0))
    require({WEEKS: weeks}, {WEEKS: (None, WEEK)})
    if not 0 < len(weeks) <= plan.clustering.most_clusters:
        raise Refused("outside_plan")
    models = [under(str(place), query.tensors) for place in range(len(weeks))]
    for weights in models:
        require(weights, shapes)
    return Offer(models, weeks, query.header.cluster)


def _save_results(
    kept: Kept, plan: AnyPlan, cluster: int | None, findings: Findings, sums: Tensors
) -> None:
    kept.save_results(
        HomeResults(
            task=plan.task,
            title=plan.about.title,
            interval_s=plan.data.interval_s,
            cluster=cluster,
            findings=findings,
            scores=scores_of(plan, sums),
            test_sums={name: one.tolist() for name, one in sums.items()},
        )
    )


def keep_own(
    kept: Kept, plan: AnyPlan, cluster: int, own: tuple[Stored, Findings, Tensors]
) -> None:
    model, findings, sums = own
    ModelFile(plan.task, [model]).save(kept.model_path)
    _save_results(kept, plan, cluster, findings, sums)


def keep_as_offered(kept: Kept, plan: AnyPlan, offer: Offer) -> None:
    """The site will be matched by all its readings, each time that the models are used."""
    models = [shared_model(plan, weights) for weights in offer.models]
    ModelFile(plan.task, models, offer.weeks).save(kept.model_path)
    _save_results(kept, plan, None, Findings(), no_scores(plan))
