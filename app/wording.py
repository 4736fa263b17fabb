"""Words and tables that the terminal and the dashboard share."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from wattshed.models.answers import AnyScores
from wattshed.models.disaggregation.scores import Scores
from wattshed.models.forecasting.scores import ForecastScores

if TYPE_CHECKING:  # they load Syft
    from wattshed.orchestrator.group_forecast import GroupForecast
    from wattshed.orchestrator.study import Results

Rows = list[dict[str, str]]

MODEL_NAMES = {"shared": "Shared", "fine_tuned": "Fine-tuned", "kept": "Kept"}
FORECAST_NAMES = {
    "last_hour": "Last hour",
    "last_week": "Same hour last week",
    "seven_day_mean": "Mean of 7 days",
} | MODEL_NAMES
SCORES_KEY = {
    "disaggregate": (
        "MAE is the mean absolute error, from the mains alone, on test days that no training saw. "
        "Always off is the error of answering 0 W. Kept is the model that each home's "
        "validation chose. Precision, recall and F1 are its, for telling whether the appliance "
        "runs, and in band is how often the truth then lay in the 10% to 90% band."
    ),
    "forecast": (
        "On test days that no training saw. MSE is the mean squared error as a share of each "
        "site's own variance. A day ahead is from each midnight. In band is how often the truth "
        "lay in the 10% to 90% band, which should be about 80%."
    ),
}
ERROR_AXIS = {
    "disaggregate": "Validation MAE (% of always-off's)",
    "forecast": "Validation MSE (% of baseline)",
}


def figure(value: float | None, spec: str) -> str:
    return "n/a" if value is None else format(value, spec)


def _appliance_rows(scores: dict[str, Scores]) -> Rows:
    if not scores.keys() >= MODEL_NAMES.keys():
        return []
    by_model = {
        name: {**scores[name].appliances, "mean": scores[name].mean} for name in MODEL_NAMES
    }
    return [
        {"Appliance": name, "Always off MAE W": figure(score.always_off_mae_w, ".1f")}
        | {
            f"{MODEL_NAMES[model]} MAE W": figure(own[name].mae_w if name in own else None, ".1f")
            for model, own in by_model.items()
        }
        | {
            "Precision": figure(score.precision, ".2f"),
            "Recall": figure(score.recall, ".2f"),
            "F1": figure(score.f1, ".2f"),
            "In band": figure(score.in_band, ".0%"),
        }
        for name, score in by_model["kept"].items()
    ]


def _forecast_rows(scores: dict[str, ForecastScores]) -> Rows:
    rows = []
    for name in filter(scores.__contains__, FORECAST_NAMES):
        rows.append({"Forecast": FORECAST_NAMES[name]})
        horizons = {"Next hour": scores[name].next_hour, "Day ahead": scores[name].day_ahead}
        for horizon, score in horizons.items():
            if score:
                rows[-1][f"{horizon} MSE"] = figure(score.mse, ".3f")
                rows[-1][f"{horizon} RMSE W"] = figure(score.rmse_w, ",.0f")
                rows[-1][f"{horizon} in band"] = figure(score.coverage, ".0%")
    return rows


def split_scores(scores: Mapping[str, AnyScores]) -> dict[str, Scores]:
    return {name: one for name, one in scores.items() if isinstance(one, Scores)}


def score_rows(scores: Mapping[str, AnyScores]) -> Rows:
    """The last row is that of the sites' own models, over all appliances."""
    forecasts = {name: one for name, one in scores.items() if isinstance(one, ForecastScores)}
    return _appliance_rows(split_scores(scores)) or _forecast_rows(forecasts)


def verdict(task: str, scores: Mapping[str, AnyScores]) -> str:
    shares = [
        f"{label.lower()} {figure(scores[name].error, '.0%')}"
        for name, label in MODEL_NAMES.items()
        if name in scores
    ]
    measure = "Mean MAE as a share of always-off's"
    if task == "forecast":
        measure = "MSE as a share of the 7-day mean's"
    return f"{measure}: {', '.join(shares)}." if shares else "No scores."


def left_out_notes(untrained: list[str], folded: list[str]) -> list[str]:
    notes = {
        "No home had training readings of {}, so that use counts as other.": untrained,
        "Readings this coarse do not show {} better than a steady guess would, so that use counts "
        "as other.": folded,
    }
    return [note.format(", ".join(names)) for note, names in notes.items() if names]


def _clusters_note(results: Results) -> str:
    if results.method == "basic":
        return ""
    sizes = [str(size) for _, size in sorted(Counter(results.clusters.values()).items())]
    return f" Sites in each final cluster: {', '.join(sizes)}."


def _one_score_note(results: Results) -> str:
    if (score := results.one_score) is None:
        return ""
    if score.error is None:
        return " The test days are too few to give a score."
    noise = f", give or take {score.doubt:.0%} from noise" if score.doubt else ""
    return f" The shared model's error is {score.error:.0%} of the baseline's{noise}."


def study_summary(results: Results) -> str:
    ending = "reached its target after" if results.reached_target else "ran"
    kept = "the last" if results.method == "adaptive" else f"round {results.best_round}"
    privacy = (
        "without differential privacy" if results.privacy == "none" else f"at {results.privacy}"
    )
    return (
        f"The study {ending} {len(results.rounds)} rounds {privacy}, and kept {kept}. Sites that "
        f"took the finished model: {len(results.sites)}. Sites scored: {len(results.scored)}."
        + _one_score_note(results)
        + _clusters_note(results)
        + "".join(f" {note}" for note in left_out_notes(results.untrained, results.folded))
    )


def group_summary(forecast: GroupForecast) -> str:
    absent = forecast.homes - forecast.homes_counted
    return (
        f"The group will use {sum(forecast.mains_w) / 1000:,.1f} kWh on {forecast.day} "
        f"({forecast.timezone}). Homes counted: {forecast.homes_counted} of {forecast.homes}."
        + " The total and its band allow for the absent ones."
        * bool(absent)
    )


def group_energy_rows(results: Results) -> Rows:
    return [
        {"Appliance": name, "The group's kWh a day": f"{kwh:,.1f}"}
        for name, kwh in results.group_kwh_a_day.items()
    ]
