"""A study's folder."""

import getpass
import os
from contextlib import AbstractContextManager
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Self, TypeVar

from wattshed.models.scores import Scores
from wattshed.orchestrator.analyst import Analyst, is_analyst
from wattshed.orchestrator.progress import Lineage, Progress, Round
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import RESULTS_FILE, Record, only_process, require_empty, write_whole
from wattshed.protocol.plan import Plan, read_plan
from wattshed.protocol.request import Files, StudyName, digest_of, runnable_plan
from wattshed.protocol.tensors import Tensors, from_bytes, to_bytes

SETTINGS_FILE = "study.json"


class Settings(Record):
    analyst: str  # the analyst's folder, relative to the study's


class Submission(Record):
    """The request exactly as the sites got it."""

    name: StudyName
    files: Files
    sent_to: list[str]

    @property
    def digest(self) -> str:
        return digest_of(self.files)

    @property
    def plan(self) -> Plan:
        try:
            return runnable_plan(self.files)
        except ValueError as cause:
            raise InputError(f"This version cannot run what was submitted. {cause}") from None


class Results(Record):
    title: str
    privacy: str
    digest: str
    sites: list[str]  # those that took the finished model; the scores pool their test days
    rounds: list[Round]
    best_round: int
    reached_target: bool
    untrained: list[str]  # appliances that no site meters
    scores: dict[str, Scores]


Stored = TypeVar("Stored", Submission, Progress, Results)
FILES = {Submission: "request.json", Progress: "progress.json", Results: RESULTS_FILE}


def is_study(folder: Path) -> bool:
    return (folder / SETTINGS_FILE).is_file()


class Study:
    def __init__(self, folder: Path) -> None:
        if not is_study(folder):
            raise InputError(f"{folder} is not a study. Make one with `wattshed study new`.")
        self.folder = folder
        self.plan_path = folder / "plan.toml"
        self.traces_folder = folder / "traces"

    @classmethod
    def create(
        cls,
        folder: Path,
        plan: Path | None = None,
        *,
        analyst_name: str | None = None,
        analyst_folder: Path | None = None,
        relay: Path | None = None,
    ) -> Self:
        """Studies in one parent folder share an analyst, and so its enrolled sites."""
        require_empty(folder)
        if plan:
            read_plan(plan)
        home = analyst_folder or folder.resolve().parent / "analyst"
        if folder.resolve() in (home.resolve(), (relay or home.parent / "relay").resolve()):
            raise InputError(f"{folder} is where the analyst or the relay goes. Name another.")
        if not is_analyst(home):
            Analyst.create(home, analyst_name or getpass.getuser(), relay)
        analyst = Analyst(home)
        if analyst_name not in (None, analyst.name) or (
            relay and str(relay.resolve()) != analyst.relay_address
        ):
            raise InputError(
                f"{home} belongs to {analyst.name}, with the relay {analyst.relay_address}. "
                "Leave out --analyst and --relay, or give a new --analyst-folder."
            )
        template = files(__package__) / "new_plan.toml"
        write_whole(folder / "plan.toml", (plan or template).read_bytes())
        Settings(analyst=os.path.relpath(home.resolve(), folder.resolve())).save(
            folder / SETTINGS_FILE
        )
        return cls(folder)

    @cached_property
    def analyst(self) -> Analyst:
        return Analyst((self.folder / Settings.load(self.folder / SETTINGS_FILE).analyst).resolve())

    def sole_runner(self) -> AbstractContextManager[None]:
        busy = f"{self.folder} is running. Follow it with `wattshed study status`, or stop it."
        return only_process(self.folder / "run.lock", busy)

    def _load(self, kind: type[Stored]) -> Stored | None:
        path = self.folder / FILES[kind]
        return kind.load(path) if path.exists() else None

    def submission(self) -> Submission | None:
        return self._load(Submission)

    def progress(self) -> Progress:
        return self._load(Progress) or Progress()

    def results(self) -> Results | None:
        return self._load(Results)

    def save(self, record: Submission | Progress | Results) -> None:
        record.save(self.folder / FILES[type(record)])

    def _checkpoint(self, lineage: Lineage, round_number: int | str) -> Path:
        name = f"period{lineage.period}-cluster{lineage.cluster}-round{round_number}.safetensors"
        return self.folder / "checkpoints" / name

    def weights(self, lineage: Lineage, round_number: int) -> Tensors:
        path = self._checkpoint(lineage, round_number)
        try:
            return from_bytes(path.read_bytes())
        except ValueError:
            raise InputError(f"{path} is damaged. Restore it from a backup.") from None

    def save_weights(self, lineage: Lineage, round_number: int, weights: Tensors) -> None:
        write_whole(self._checkpoint(lineage, round_number), to_bytes(weights))

    def keep_weights(self, lineage: Lineage, round_numbers: set[int]) -> None:
        kept = {self._checkpoint(lineage, number) for number in round_numbers}
        pattern = self._checkpoint(lineage, "*")
        for path in set(pattern.parent.glob(pattern.name)) - kept:
            path.unlink()
