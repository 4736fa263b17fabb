"""What a site keeps for its owner when a study ends."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from wattshed.datasites.estimates import Estimates
from wattshed.datasites.requests import Request, all_requests
from wattshed.datasites.site import Site, is_site
from wattshed.models.answers import AnyScores
from wattshed.models.disaggregation.findings import Findings
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import MODEL_FILE, RESULTS_FILE, Record, write_whole
from wattshed.protocol.request import SHAPES_FILE

ESTIMATES_FILE = "estimates.parquet"


class HomeResults(Record):
    task: str
    title: str
    interval_s: int
    cluster: int | None  # none where the site had too few readings in the study to be matched by
    findings: Findings
    scores: dict[str, AnyScores]  # empty where there was nothing to score against
    test_sums: dict[str, list[list[float]]]  # behind the scores


@dataclass(frozen=True)
class Kept:
    folder: Path

    @property
    def model_path(self) -> Path:
        return self.folder / MODEL_FILE

    def save_results(self, results: HomeResults) -> None:
        results.save(self.folder / RESULTS_FILE)

    def save_estimates(self, estimates: Estimates) -> None:
        write_whole(self.folder / ESTIMATES_FILE, estimates.table.to_parquet(compression="zstd"))

    def results(self) -> HomeResults:
        return HomeResults.load(self.folder / RESULTS_FILE)

    def estimates(self) -> Estimates:
        results, table = self.results(), pd.read_parquet(self.folder / ESTIMATES_FILE)
        return Estimates(table, results.interval_s, results.findings)


def latest_finished(site: Site, task: str) -> tuple[Request, Kept] | None:
    # Custom code leaves weights only, and `site erase` nothing.
    kept = (one for one in all_requests(site) if (one.folder(site) / RESULTS_FILE).exists())
    standard = (one for one in kept if one.finished_s and SHAPES_FILE not in one.files)
    finished = [one for one in standard if Kept(one.folder(site)).results().task == task]
    if not finished:
        return None
    request = max(finished, key=lambda request: request.finished_s or 0)
    return request, Kept(request.folder(site))


def model_for(source: Path, model: Path | None, task: str) -> Path | None:
    """The file that `--model` names, or else a site's own. None if there is neither."""
    folder = model or source
    if is_site(folder) and (finished := latest_finished(Site(folder), task)):
        return finished[1].model_path
    if model is None:
        return None
    if is_site(model):
        raise InputError(f'{model} has finished no study with task = "{task}". Name one that has.')
    path = model if model.is_file() else model / MODEL_FILE
    if not path.is_file():
        raise InputError(
            f"{model} holds no model. Give --model a finished study's or a site's folder."
        )
    return path
