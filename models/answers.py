"""What each kind of question and answer may hold. Both sides check it, and it loads no torch."""

import numpy as np

from wattshed.models.disaggregation import scores as appliance_scores
from wattshed.models.forecasting import scores as forecast_scores
from wattshed.models.forecasting.group import GROUP_SIZE, PAST_DAYS, group_shapes
from wattshed.models.forecasting.history import WEEK
from wattshed.models.private.trained import trained_names
from wattshed.protocol import secure_sum
from wattshed.protocol.bounds import flaw_in_bounds
from wattshed.protocol.masking import GROUP, masked_type
from wattshed.protocol.messages import BY_TYPICAL_WEEK, MASKED, SUMMED, Header, Kind
from wattshed.protocol.plan import AnyPlan, DisaggregationPlan, ForecastPlan
from wattshed.protocol.sections import MAX_GROUP
from wattshed.protocol.tensors import Shapes, Tensors, flaw_in, shapes_of
from wattshed.protocol.updates import flaw_in_sizes, update_shapes

ERRORS = "errors"  # the one score: the shared model's error, and a baseline's
ENERGY = "energy"  # for each appliance and the rest: kWh a day, and whether there is an estimate
TRACE_DAYS = 7
UNKNOWN_W = -1e9  # stands for a left-out appliance in traces, since no answer may hold NaN
LAST_TIME_S = 4_102_444_800  # the year 2100

AnyScores = appliance_scores.Scores | forecast_scores.ForecastScores


def group_sizes(plan: AnyPlan, kind: Kind) -> range | None:
    """Among how many sites such an answer may be masked. None if it is sent as it is."""
    if kind in MASKED:
        return range(GROUP_SIZE if kind == "group_forecast" else plan.clustering.min_sites, 2**31)
    secure = kind in SUMMED and plan.federation.secure_sum
    return range(plan.federation.min_group, MAX_GROUP + 1) if secure else None


def _score_shapes(plan: AnyPlan, kind: Kind) -> dict[str, tuple[int, int]]:
    names: tuple[str, ...] = ("shared", "fine_tuned")
    if isinstance(plan, ForecastPlan):
        shape = len(forecast_scores.SUMS), len(forecast_scores.HORIZONS)
        names += forecast_scores.BASELINES
    else:
        bands_tried = len(appliance_scores.TAILS) * (kind == "validate")
        shape = len(appliance_scores.SUMS) + bands_tried, len(plan.data.appliances)
        names += ("kept",)
    names = ("validation",) if kind == "validate" else names
    return dict.fromkeys(names, shape)


def no_scores(plan: AnyPlan) -> Tensors:
    return {name: np.zeros(shape) for name, shape in _score_shapes(plan, "score").items()}


def _curve_hours(plan: AnyPlan, kind: Kind) -> int:
    return WEEK if kind in BY_TYPICAL_WEEK else plan.curves_shape[1]


def is_sound_search(plan: AnyPlan, kind: Kind, question: Tensors) -> bool:
    """Whether a clustering question stays within the plan's periods and numbers of clusters."""
    searches = question.get("periods", np.empty(0)).size
    most = 2 * plan.clustering.most_clusters  # while each is split on trial
    periods = 1 if kind in BY_TYPICAL_WEEK else plan.curves_shape[0]
    ranges = {"periods": (0, periods - 1), "counts": (1, most)}
    shapes: dict[str, tuple[int | None, ...]] = {}
    if kind in MASKED:
        ranges["labels"] = -1, most
    if kind in ("assign", "match", "spreads"):
        shapes["centroids"] = (None, _curve_hours(plan, kind))
    return bool(
        0 < searches <= periods * len(plan.clustering.counts_tried)
        and not flaw_in(question, shapes | dict.fromkeys(ranges, (searches,)))
        and all(np.isin(question[n], np.arange(a, b + 1)).all() for n, (a, b) in ranges.items())
        and (question.get("labels", 0) < question["counts"]).all()
        and ("centroids" not in question or len(question["centroids"]) == question["counts"].sum())
    )


def answer_shapes(plan: AnyPlan, kind: Kind, question: Tensors) -> Shapes:
    clusters = int(question["counts"].sum()) if "counts" in question else 0
    match kind:
        case "train":
            sent = trained_names(plan, question) if plan.dp_sgd else question
            return update_shapes({n: question[n].shape for n in sent}, with_loss=not plan.dp_sgd)
        case "finish":
            return {}
        case "score" if plan.has_one_score:
            return {ERRORS: (2,)}
        case "score" if isinstance(plan, DisaggregationPlan) and "group_energy" in plan.outputs:
            return _score_shapes(plan, kind) | {ENERGY: (2, len(plan.data.appliances) + 1)}
        case "validate" | "score":
            return _score_shapes(plan, kind)
        case "traces":
            assert isinstance(plan, DisaggregationPlan)
            return {"time_s": (None,), "power_w": (None, 1 + len(plan.data.appliances))}
        case "roll_call":
            return {"trains_in": (plan.curves_shape[0],)}
        case "assign" | "match":
            return {"labels": question["counts"].shape}
        case "sums" | "shapes":
            return {"curves": (clusters, _curve_hours(plan, kind)), "squares": (clusters,)}
        case "spreads":
            return {"distances": (clusters,)}
        case "readiness":
            return {"read_until_s": (), "in_reach": (), "whole_days": (PAST_DAYS,)}
        case "group_forecast":
            return group_shapes(len(question["hours_s"]))


def _flaw_in_traces(plan: AnyPlan, answer: Tensors) -> str | None:
    time_s = answer["time_s"]
    if not len(time_s) == len(answer["power_w"]) <= TRACE_DAYS * 86_400 / plan.data.interval_s:
        return "holds traces of the wrong length"
    return None if ((time_s >= 0) & (time_s < LAST_TIME_S)).all() else "holds impossible times"


def flaw_in_reply(plan: AnyPlan, header: Header, sent: Tensors, reply: Tensors) -> str | None:
    """As `flaw_in_answer`, but of what travels, which may be masked."""
    if GROUP not in sent:
        return flaw_in_answer(plan, header.kind, sent, reply)
    members, question = len(sent[GROUP]), {name: sent[name] for name in sent.keys() - {GROUP}}
    if header.opening:
        sound = secure_sum.fits(reply, secure_sum.shares_layout(members))
    elif header.kind in SUMMED:
        shapes = answer_shapes(plan, header.kind, question)
        layout = secure_sum.masked_layout(shapes, members, plan.sends_half_bits)
        sound = secure_sum.fits(reply, layout)
    else:
        sound = shapes_of(reply) == answer_shapes(plan, header.kind, question)
        sound &= all(tensor.dtype == masked_type(name) for name, tensor in reply.items())
    return None if sound else "is not the masked sums asked for"


def flaw_in_answer(
    plan: AnyPlan, kind: Kind, question: Tensors, answer: Tensors, sites: int = 1
) -> str | None:
    """Why this is not what the plan declares in answer to this question, if it is not."""
    if flaw := flaw_in(answer, answer_shapes(plan, kind, question)):
        return flaw
    match kind:
        case "train":
            return flaw_in_sizes(answer) or flaw_in_bounds(plan, answer, sites)
        case "traces":
            return _flaw_in_traces(plan, answer)
        case "assign" | "match" if (
            (answer["labels"] < -1) | (answer["labels"] >= question["counts"])
        ).any():
            return "holds a label of no cluster"
        case "validate" | "score" if not plan.dp_sgd and min(map(np.min, answer.values())) < 0:
            return "holds a negative sum"
        case "readiness" if not 0 <= answer["read_until_s"] < LAST_TIME_S:
            return "holds an impossible time"
    return None


def scores_of(plan: AnyPlan, total: Tensors) -> dict[str, AnyScores]:
    """Summed answers as scores by name, leaving out those with no reading behind them."""
    found = {
        name: forecast_scores.scores_from(sums)
        if isinstance(plan, ForecastPlan)
        else appliance_scores.scores_from(sums, plan.data.appliances)
        for name, sums in total.items()
    }
    return {name: scores for name, scores in found.items() if scores}


def validation_error(plan: AnyPlan, total: Tensors) -> float | None:
    scores = scores_of(plan, total).get("validation")
    return scores.error if scores else None
