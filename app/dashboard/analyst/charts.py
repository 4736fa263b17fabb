"""The analyst's charts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from wattshed.app.dashboard.charts import (
    BLUE,
    GREY,
    Figure,
    bars,
    chart,
    line,
    plain,
    series_colour,
)
from wattshed.app.split_wording import label
from wattshed.app.wording import FORECAST_NAMES, MODEL_NAMES
from wattshed.models.disaggregation.scores import Scores
from wattshed.models.forecasting.scores import ForecastScores
from wattshed.orchestrator.clusters import Clusters, Indices

MOST_MARKERS = 60
MOST_LABELS = 30
INDICES = {
    "davies_bouldin": "Davies-Bouldin (lower is better)",
    "calinski_harabasz": "Calinski-Harabasz (higher is better)",
}


def _whole_numbers(most: int) -> dict[str, object]:
    return {"dtick": 1} if most <= 10 else {}


def curves(series: Mapping[str, Mapping[int, float]], y: str, x: str = "Round") -> Figure:
    traces = [
        line(list(values), list(values.values()), name, series_colour(number))
        | {"mode": "lines+markers" if len(values) <= MOST_MARKERS else "lines"}
        for number, (name, values) in enumerate(series.items())
    ]
    most = max((max(values, default=0) for values in series.values()), default=0)
    return chart(traces, x=x, y=y, height=300, xaxis=_whole_numbers(most))


def appliance_errors(scores: Mapping[str, Scores]) -> Figure:
    kept = scores["kept"].appliances
    names = [*map(label, kept)]
    traces = [bars(names, [one.always_off_mae_w for one in kept.values()], "Always off", GREY)]
    for (model, title), pattern in zip(MODEL_NAMES.items(), ("/", ".", ""), strict=True):
        own = scores[model].appliances
        errors_w = [own[name].mae_w if name in own else np.nan for name in kept]
        marker = {"color": BLUE, "pattern": {"shape": pattern}}  # colours stand for appliances
        traces.append(bars(names, errors_w, title, BLUE, marker=marker))
    return chart(traces, x="", y="Mean absolute error (W)")


def forecast_errors(scores: Mapping[str, ForecastScores], horizon: str) -> Figure:
    found = {
        name: score.rmse_w
        for name in FORECAST_NAMES
        if name in scores and (score := getattr(scores[name], horizon))
    }
    colours = [BLUE if name in MODEL_NAMES else GREY for name in found]
    trace = bars([FORECAST_NAMES[name] for name in found], list(found.values()), "RMSE", colours)
    title = f"{horizon.replace('_', ' ').capitalize()} RMSE (W)"
    return chart([trace | {"texttemplate": "%{y:,.0f}"}], x="", y=title, height=300)


def typical_weeks(weeks: Sequence[Sequence[float]]) -> Figure:
    hours = pd.date_range("2024-01-01", periods=7 * 24, freq="h").strftime("%F %R")  # any Monday
    traces = [
        line(list(hours), week, f"cluster {cluster}", series_colour(cluster))
        for cluster, week in enumerate(weeks)
    ]
    axes: dict[str, Any] = {
        "xaxis": {"tickformat": "%a", "hoverformat": "%a %H:%M"},
        "yaxis": {"hoverformat": ".2f"},
    }
    return chart(
        traces, x="Time of week (each site's own)", y="Demand (standard deviations)", **axes
    )


def membership(clusters: Clusters) -> Figure:
    """A row for each site, and a column for each period."""
    periods = [one for one in clusters.periods if one.sites]
    table = pd.DataFrame([one.sites for one in periods], dtype=float).T
    table = table.loc[sorted(table.index, key=lambda site: (clusters.final.get(site, -1), site))]
    count = int(np.nanmax(table.to_numpy())) + 1
    cells = {
        "type": "heatmap",
        "x": [str(one.first_day or "the whole study") for one in periods],
        "y": [*map(plain, table.index)],
        "z": table.to_numpy(np.float32),
        "zmin": -0.5,
        "zmax": count - 0.5,
        "colorscale": [
            [(n + edge) / count, series_colour(n)] for n in range(count) for edge in (0, 1)
        ],
        "colorbar": {"title": {"text": "Cluster"}, "dtick": 1, "thickness": 10},
        "hovertemplate": "%{y}, %{x}: cluster %{z}<extra></extra>",
    }
    sites = {
        "type": "category",
        "autorange": "reversed",
        "showticklabels": len(table) <= MOST_LABELS,
    }
    layout = {"yaxis": sites, "hovermode": "closest"}
    return chart([cells], x="Period", y="Site", height=min(120 + 18 * len(table), 520), **layout)


def index_by_count(searches: Sequence[Indices], index: str) -> Figure:
    """Averaged over the periods."""
    table = pd.DataFrame([one.model_dump() for one in searches])
    means = table[index].astype(float).groupby(table["asked"]).mean().dropna()
    return curves(
        {INDICES[index]: dict(zip(means.index, means, strict=True))},
        INDICES[index],
        "Clusters tried (k)",
    )
