"""Words and tables that the terminal and the dashboard share."""

from wattshed.models.scores import Scores
from wattshed.orchestrator.study import Results

MODEL_NAMES = {"shared": "Shared", "fine_tuned": "Fine-tuned"}
SCORES_KEY = (
    "MAE is the mean absolute error, from the mains alone, on test days that no training saw. "
    "Always off is the error of answering 0 W. Precision, recall and F1 are the fine-tuned "
    "model's, for telling whether the appliance runs."
)


def figure(value: float | None, spec: str) -> str:
    return "n/a" if value is None else format(value, spec)


def score_rows(scores: dict[str, Scores]) -> list[dict[str, str]]:
    if scores.keys() != MODEL_NAMES.keys():
        return []
    shared, tuned = (
        {**one.appliances, "mean": one.mean} for one in map(scores.__getitem__, MODEL_NAMES)
    )
    return [
        {
            "Appliance": name,
            "Always off MAE W": figure(score.always_off_mae_w, ".1f"),
            "Shared MAE W": figure(shared[name].mae_w, ".1f"),
            "Fine-tuned MAE W": figure(score.mae_w, ".1f"),
            "Precision": figure(score.precision, ".2f"),
            "Recall": figure(score.recall, ".2f"),
            "F1": figure(score.f1, ".2f"),
        }
        for name, score in tuned.items()
        if name in shared
    ]


def verdict(scores: dict[str, Scores]) -> str:
    shares = [
        f"{label.lower()} {figure(scores[name].error, '.0%')}"
        for name, label in MODEL_NAMES.items()
        if name in scores
    ]
    return f"Mean MAE as a share of always-off's: {', '.join(shares)}." if shares else "No scores."


def untrained_note(appliances: list[str]) -> str:
    if not appliances:
        return ""
    return (
        f" No home had training readings of {', '.join(appliances)}, so that use counts as other."
    )


def study_summary(results: Results) -> str:
    ending = "reached its target after" if results.reached_target else "ran"
    return (
        f"The study {ending} {len(results.rounds)} rounds without differential privacy, and kept "
        f"round {results.best_round}. Sites that took the finished model: {len(results.sites)}."
        + untrained_note(results.untrained)
    )
