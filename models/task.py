"""What both sides need to know of a task to check an answer. It loads no torch."""

from dataclasses import dataclass

from wattshed.models.scores import SUMS, Scores, scores_from
from wattshed.protocol.messages import Kind
from wattshed.protocol.plan import Plan
from wattshed.protocol.tensors import Shapes, Tensors, flaw_in
from wattshed.protocol.updates import flaw_in_sizes, update_shapes

TEST_SCORES = ("shared", "fine_tuned")
TRACE_DAYS = 7
UNKNOWN_W = -1e9  # stands for an untrained appliance in traces, since no answer may hold NaN
LAST_TIME_S = 4_102_444_800  # the year 2100


@dataclass(frozen=True)
class Task:
    plan: Plan

    def flaw_in_answer(self, kind: Kind, weights: Shapes, answer: Tensors) -> str | None:
        """Why this is not what the plan declares for a query of this kind, if it is not."""
        if kind == "train":
            return flaw_in(answer, update_shapes(weights)) or flaw_in_sizes(answer)
        if kind == "traces":
            return self._flaw_in_traces(answer)
        names = ("validation",) if kind == "validate" else TEST_SCORES
        shape = (len(SUMS), len(self.plan.data.appliances))
        if flaw := flaw_in(answer, dict.fromkeys(names * ("scores" in self.plan.outputs), shape)):
            return flaw
        return "holds a negative sum" if any(sums.min() < 0 for sums in answer.values()) else None

    def _flaw_in_traces(self, answer: Tensors) -> str | None:
        data = self.plan.data
        shapes: Shapes = {"time_s": (None,), "power_w": (None, 1 + len(data.appliances))}
        if flaw := flaw_in(answer, shapes):
            return flaw
        time_s = answer["time_s"]
        if not len(time_s) == len(answer["power_w"]) <= TRACE_DAYS * 86_400 / data.interval_s:
            return "holds traces of the wrong length"
        return None if ((time_s >= 0) & (time_s < LAST_TIME_S)).all() else "holds impossible times"

    def scores(self, total: Tensors) -> dict[str, Scores]:
        """Summed answers as scores by name, leaving out those with no reading behind them."""
        found = {name: scores_from(sums, self.plan.data.appliances) for name, sums in total.items()}
        return {name: scores for name, scores in found.items() if scores}

    def validation_error(self, total: Tensors) -> float | None:
        scores = self.scores(total).get("validation")
        return scores.error if scores else None
