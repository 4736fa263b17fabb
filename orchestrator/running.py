"""`study run`: clusters, rounds, then the finished models out and the scores back."""

import numpy as np
import pandas as pd

from wattshed.models.answers import ENERGY, ERRORS, UNKNOWN_W, scores_of
from wattshed.models.disaggregation.findings import Findings
from wattshed.models.forecasting.history import WEEK
from wattshed.models.model_file import WEEKS, ModelFile
from wattshed.models.tasks import findings_of, shared_model
from wattshed.orchestrator.clustering import Latecomers, find_clusters, nearest_weeks
from wattshed.orchestrator.clusters import Membership, Models
from wattshed.orchestrator.continuing import starting_point
from wattshed.orchestrator.engine import Engine, NotEnoughSites
from wattshed.orchestrator.progress import OnRound
from wattshed.orchestrator.public_clusters import choose_clusters, nearest_chosen
from wattshed.orchestrator.rounds import Rounds
from wattshed.orchestrator.study import OneScore, Results, Study
from wattshed.protocol.files import sweep, write_whole
from wattshed.protocol.guarantee import sigma_of
from wattshed.protocol.plan import AnyPlan, DisaggregationPlan
from wattshed.protocol.tensors import Array, Tensors, flattened, to_bytes
from wattshed.protocol.times import UTC_FORMAT, timestamps

CLEAR_OF_NOISE = 2  # standard deviations


def _hand_out(engine: Engine, models: Models, weeks: Array, final: Membership) -> None:
    """A site with no cluster is sent every model, and picks for itself."""
    progress, sites = engine.progress, engine.consenting(afresh=True)
    lacking = sites.keys() - set(progress.finished)
    questions = []
    for cluster in {final.get(label) for label in lacking}:
        offered = sorted(models) if cluster is None else [cluster]
        tensors = flattened({str(place): models[n] for place, n in enumerate(offered)})
        takers = {label: sites[label] for label in lacking if final.get(label) == cluster}
        tensors[WEEKS] = weeks[offered]
        questions.append(engine.question("finish", takers, tensors, cluster=offered[0]))
    answers = engine.exchange.answers(questions)
    progress.finished += [label for label, answer in answers if isinstance(answer, dict)]
    engine.save()
    if not progress.finished:
        raise NotEnoughSites(
            "Training is done, but no site has taken the finished model. Check that they "
            "run `wattshed site serve` and still approve, then run again."
        )


def _scored(engine: Engine, models: Models, final: Membership) -> Tensors:
    """The test sums of every site that has been scored, in this run or an earlier one."""
    plan, progress, sites = engine.plan, engine.progress, engine.consenting()
    lacking = (sites.keys() & progress.finished) - set(progress.scored)
    questions = [engine.question("score", {label: sites[label] for label in lacking}, {})]
    if plan.has_one_score:  # of weights that the analyst names, never of those that a site picked
        trained = {n: final.get(n) if final else 0 for n in lacking - set(progress.onlookers)}
        questions = [
            engine.question(
                "score",
                {n: sites[n] for n in trained if trained[n] == cluster},
                weights,
                cluster=cluster,
            )
            for cluster, weights in models.items()
        ]
    if "scores" in plan.outputs:
        total = engine.ask(questions)
        for name, sums in total.sum.items():
            progress.test_sums[name] = (sums + np.array(progress.test_sums.get(name, 0))).tolist()
        progress.scored += total.answered
        engine.save()
    return {name: np.array(sums) for name, sums in progress.test_sums.items()}


def _one_score(plan: AnyPlan, errors: Array, sites: int) -> OneScore:
    (own, baseline), sigma = errors.tolist(), sigma_of(plan, "score") * sites**0.5
    if baseline <= CLEAR_OF_NOISE * sigma:
        return OneScore(error=None, doubt=None)
    return OneScore(
        error=max(own / baseline, 0), doubt=sigma * np.hypot(1, own / baseline) / baseline
    )


def _group_kwh_a_day(plan: AnyPlan, energy: Array | None) -> dict[str, float]:
    if energy is None or not isinstance(plan, DisaggregationPlan):
        return {}
    by_name = zip([*plan.data.appliances, "other"], *energy.tolist(), strict=True)
    return {name: kwh for name, kwh, homes in by_name if round(homes)}


def _save_models(study: Study, plan: AnyPlan, models: Models, weeks: Array) -> list[Findings]:
    if plan.custom:
        write_whole(study.model_path, to_bytes(models[0]))
        return []
    shared = [shared_model(plan, models[cluster]) for cluster in sorted(models)]
    ModelFile(plan.task, shared, weeks).save(study.model_path)
    return [findings_of(plan, one) for one in models.values()]


def _collect_traces(engine: Engine, plan: DisaggregationPlan) -> None:
    sites, folder = engine.consenting(), engine.study.traces_folder
    paths = {label: folder / f"{label}.csv" for label in engine.progress.finished}
    sites = {label: sites[label] for label in sites.keys() & paths if not paths[label].exists()}
    columns = ["mains_w", *plan.data.appliance_columns]
    for label, answer in engine.exchange.answers([engine.question("traces", sites, {})]):
        if isinstance(answer, dict):
            times = timestamps(answer["time_s"])
            table = pd.DataFrame(answer["power_w"], times, columns).replace(UNKNOWN_W, np.nan)
            text = table.to_csv(date_format=UTC_FORMAT, float_format="%.1f")
            write_whole(paths[label], text.encode())
    engine.save()


def run_study(study: Study, on_round: OnRound = lambda _: None, *, turns: int = 1) -> Results:
    """Run or resume. On a finished study, this asks only for what is still missing."""
    with study.sole_runner():
        sweep(study.folder / "checkpoints")
        engine = Engine(study, turns)
        plan, progress = engine.plan, engine.progress
        start, earlier = starting_point(study, plan)
        if plan.clustering.method != "basic" and study.clusters() is None:
            study.save(choose_clusters(engine) if plan.dp_sgd else find_clusters(engine, earlier))
        clusters = study.clusters()
        admit = Latecomers(engine, clusters, nearest_chosen if plan.dp_sgd else nearest_weeks).admit
        models = Rounds(engine, clusters).train(start, earlier, admit, on_round)
        weeks = np.array(clusters.typical_weeks) if clusters else np.zeros((1, WEEK))
        findings = _save_models(study, plan, models, weeks)
        final = clusters.final if clusters else {}
        _hand_out(engine, models, weeks, final)
        test_sums = _scored(engine, models, final)
        errors, energy = test_sums.pop(ERRORS, None), test_sums.pop(ENERGY, None)
        results = Results(
            task=plan.task,
            method=plan.clustering.method,
            title=plan.about.title,
            privacy=plan.privacy,
            digest=engine.submission.digest,
            sites=sorted(progress.finished),
            scored=sorted(progress.scored),
            clusters=final,
            rounds=progress.rounds,
            best_round=progress.best_round,
            reached_target=progress.has_reached(plan.training.target_error),
            untrained=sorted({name for one in findings for name in one.untrained}),
            folded=sorted({name for one in findings for name in one.folded}),
            scores=scores_of(plan, test_sums),
            one_score=None if errors is None else _one_score(plan, errors, len(progress.scored)),
            group_kwh_a_day=_group_kwh_a_day(plan, energy),
        )
        study.save(results)
        if isinstance(plan, DisaggregationPlan) and "traces" in plan.outputs:
            _collect_traces(engine, plan)
        return results
