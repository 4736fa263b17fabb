"""What a site keeps for its owner when a study ends."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from wattshed.datasites.requests import Request, all_requests
from wattshed.datasites.site import Site
from wattshed.models.scores import Scores
from wattshed.protocol.files import MODEL_FILE, RESULTS_FILE, Record, write_whole

ESTIMATES_FILE = "estimates.parquet"


class HomeResults(Record):
    title: str
    interval_s: int
    untrained: list[str]
    scores: dict[str, Scores]  # empty in a home with no sub-meters


@dataclass(frozen=True)
class Kept:
    folder: Path

    @property
    def model_path(self) -> Path:
        return self.folder / MODEL_FILE

    def save(self, results: HomeResults, estimates: pd.DataFrame) -> None:
        write_whole(self.folder / ESTIMATES_FILE, estimates.to_parquet(compression="zstd"))
        results.save(self.folder / RESULTS_FILE)

    def results(self) -> HomeResults:
        return HomeResults.load(self.folder / RESULTS_FILE)

    def estimates(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / ESTIMATES_FILE)


def latest_finished(site: Site) -> tuple[Request, Kept] | None:
    finished = [request for request in all_requests(site) if request.finished_s]
    if not finished:
        return None
    request = max(finished, key=lambda request: request.finished_s or 0)
    return request, Kept(request.folder(site))
