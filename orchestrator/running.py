"""`study run`: the rounds, then the finished model out to the sites and their scores back."""

import pandas as pd

from wattshed.models.disaggregation import starting_weights
from wattshed.models.disaggregator import Disaggregator
from wattshed.orchestrator.exchange import Sites
from wattshed.orchestrator.progress import Lineage
from wattshed.orchestrator.requests import site_statuses, submitted
from wattshed.orchestrator.rounds import Engine, OnRound
from wattshed.orchestrator.study import Results, Study
from wattshed.protocol.files import MODEL_FILE, write_whole
from wattshed.protocol.tensors import Tensors


def _consenting(study: Study) -> Sites:
    """Asked before every exchange, so that late approvals and revocations count at once."""
    return {
        site.label: site.address
        for site in site_statuses(study, submit_to_new=True)
        if site.address and site.state in ("approved", "finished")
    }


def _collect_traces(engine: Engine, lineage: Lineage, sites: Sites) -> None:
    appliances = engine.plan.data.appliances
    columns = ["mains_w", *(f"{name}_w" for name in appliances), "other_w"]
    for label, answer in engine.exchange.answers(sites, *engine.question("traces", lineage, 0, {})):
        if isinstance(answer, dict):
            times = pd.to_datetime(answer["time_s"], unit="s", utc=True).rename("timestamp")
            table = pd.DataFrame(answer["power_w"], times, columns)
            text = table.to_csv(date_format="%Y-%m-%dT%H:%M:%SZ", float_format="%.1f")
            write_whole(engine.study.traces_folder / f"{label}.csv", text.encode())


def _finish(engine: Engine, lineage: Lineage, sites: Sites, weights: Tensors) -> Results:
    plan = engine.plan
    Disaggregator.shared(plan, weights).save(engine.study.folder / MODEL_FILE)
    total = engine.exchange.ask(sites, *engine.question("finish", lineage, 0, weights))
    if "traces" in plan.outputs:
        _collect_traces(engine, lineage, {label: sites[label] for label in total.answered})
    return Results(
        title=plan.about.title,
        privacy=str(plan.privacy),
        digest=engine.submission.digest,
        sites=sorted(total.answered),
        rounds=lineage.rounds,
        best_round=lineage.best_round,
        reached_target=lineage.has_reached(plan.training.target_error),
        scores=engine.task.scores(dict(sorted(total.sum.items(), reverse=True))),
    )


def run_study(study: Study, on_round: OnRound = lambda _: None) -> Results:
    """Run or resume. A finished study runs again only for sites that still lack its model."""
    with study.sole_runner():
        submission, earlier = submitted(study), study.results()
        if earlier and _consenting(study).keys() <= set(earlier.sites):
            return earlier
        engine = Engine(study, submission)
        (lineage,) = engine.progress.lineages
        start = starting_weights(engine.plan)
        weights = engine.train(lineage, lambda: _consenting(study), start, on_round)
        results = _finish(engine, lineage, _consenting(study), weights)
        study.save(engine.progress)
        if earlier and len(earlier.sites) > len(results.sites):
            return earlier
        study.save(results)
        return results
