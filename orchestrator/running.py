"""`study run`: the rounds, then the finished model out to the sites and their scores back."""

import numpy as np
import pandas as pd

from wattshed.models.disaggregator import Disaggregator
from wattshed.models.networks import starting_weights
from wattshed.models.task import UNKNOWN_W
from wattshed.orchestrator.exchange import Sites
from wattshed.orchestrator.progress import Lineage
from wattshed.orchestrator.requests import site_statuses, submitted
from wattshed.orchestrator.rounds import Engine, OnRound
from wattshed.orchestrator.study import Results, Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import MODEL_FILE, write_whole
from wattshed.protocol.tensors import Tensors


def _consenting(study: Study) -> Sites:
    """Asked before every exchange, so that late approvals and revocations count at once."""
    return {
        site.label: site.address
        for site in site_statuses(study, submit_to_new=True)
        if site.address and site.state in ("approved", "finished")
    }


def _hand_out_model(engine: Engine, lineage: Lineage, sites: Sites, weights: Tensors) -> Tensors:
    """Returns the test sums of every site that has taken it, in this run or an earlier one."""
    progress = engine.progress
    lacking = {label: sites[label] for label in sites.keys() - set(progress.finished)}
    total = engine.exchange.ask(lacking, *engine.question("finish", lineage, 0, weights))
    for name, sums in total.sum.items():
        progress.test_sums[name] = (sums + np.array(progress.test_sums.get(name, 0))).tolist()
    progress.finished += total.answered
    engine.study.save(progress)
    if not progress.finished:
        raise InputError(
            "Training is done, but no site has taken the finished model. Check that they "
            "run `wattshed site serve` and still approve, then run again."
        )
    return {name: np.array(sums) for name, sums in progress.test_sums.items()}


def _collect_traces(engine: Engine, lineage: Lineage, sites: Sites) -> None:
    paths = {
        label: engine.study.traces_folder / f"{label}.csv" for label in engine.progress.finished
    }
    sites = {label: sites[label] for label in sites.keys() & paths if not paths[label].exists()}
    columns = ["mains_w", *engine.plan.data.appliance_columns]
    for label, answer in engine.exchange.answers(sites, *engine.question("traces", lineage, 0, {})):
        if isinstance(answer, dict):
            times = pd.to_datetime(answer["time_s"], unit="s", utc=True).rename("timestamp")
            table = pd.DataFrame(answer["power_w"], times, columns).replace(UNKNOWN_W, np.nan)
            text = table.to_csv(date_format="%Y-%m-%dT%H:%M:%SZ", float_format="%.1f")
            write_whole(paths[label], text.encode())
    engine.study.save(engine.progress)


def run_study(study: Study, on_round: OnRound = lambda _: None) -> Results:
    """Run or resume. On a finished study, this asks only for what is still missing."""
    with study.sole_runner():
        engine = Engine(study, submitted(study))
        plan, (lineage,) = engine.plan, engine.progress.lineages
        start = starting_weights(plan)
        weights = engine.train(lineage, lambda: _consenting(study), start, on_round)
        model = Disaggregator.shared(plan, weights)
        model.save(study.folder / MODEL_FILE)
        sites = _consenting(study)
        test_sums = _hand_out_model(engine, lineage, sites, weights)
        results = Results(
            title=plan.about.title,
            privacy=str(plan.privacy),
            digest=engine.submission.digest,
            sites=sorted(engine.progress.finished),
            rounds=lineage.rounds,
            best_round=lineage.best_round,
            reached_target=lineage.has_reached(plan.training.target_error),
            untrained=model.untrained,
            scores=engine.task.scores(test_sums),
        )
        study.save(results)
        if "traces" in plan.outputs:
            _collect_traces(engine, lineage, sites)
        return results
