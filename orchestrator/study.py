"""A study's folder."""

import getpass
import os
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from wattshed.models.answers import AnyScores
from wattshed.orchestrator.analyst import Analyst, is_analyst
from wattshed.orchestrator.clusters import Clusters, Membership, Models
from wattshed.orchestrator.progress import Awaiting, Progress, Round
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import (
    MODEL_FILE,
    RESULTS_FILE,
    Record,
    is_held,
    only_process,
    require_empty,
    write_whole,
)
from wattshed.protocol.plan import MAX_PLAN_BYTES, AnyPlan, parse_plan
from wattshed.protocol.receipts import Received, sha256
from wattshed.protocol.request import Files, StudyName, digest_of, runnable_plan
from wattshed.protocol.sections import Budget
from wattshed.protocol.tensors import flattened, from_bytes, to_bytes, under

START_MODEL_FILE = "start.safetensors"
SETTINGS_FILE = "study.json"
AWAITING_FILE = "awaiting.json"
WAIT_LOCK = "wait.lock"
RECORD_FILE = "received.jsonl"


class Settings(Record):
    analyst: str  # the analyst's folder, relative to the study's
    earlier_clusters: Membership | None = None  # where it continues another study


class Submission(Record):
    """The request exactly as the sites got it."""

    name: StudyName
    files: Files
    sent_to: list[str]
    purged: list[str] = Field(default_factory=list)  # hashes, so that none is scored twice

    def mark_of(self, address: str) -> str:
        return sha256(f"{self.name} {address}".encode())[:16]

    def is_closed_to(self, address: str) -> bool:
        return self.mark_of(address) in self.purged

    @property
    def digest(self) -> str:
        return digest_of(self.files)

    @property
    def plan(self) -> AnyPlan:
        try:
            return runnable_plan(self.files)
        except ValueError as cause:
            raise InputError(f"This version cannot run what was submitted. {cause}") from None


class OneScore(BaseModel):
    """The shared model's error as a share of a baseline's. None where noise swamps it."""

    error: float | None
    doubt: float | None  # one standard deviation of the noise in it


class Results(Record):
    task: str
    method: str
    title: str
    privacy: Literal["none"] | Budget
    digest: str
    sites: list[str]  # those that took the finished model
    scored: list[str]  # those whose test days the scores pool
    clusters: Membership  # the final ones, of the sites that trained; empty with one model for all
    rounds: list[Round]
    best_round: int
    reached_target: bool
    untrained: list[str]  # appliances that nothing has taught some cluster's model
    folded: list[str]  # appliances that the plan's interval is too coarse for
    scores: dict[str, AnyScores]
    one_score: OneScore | None  # in their place, in a private study or one with custom code
    group_kwh_a_day: dict[str, float]  # estimated, by appliance, over all the scored sites


FILES = {
    Submission: "request.json",
    Progress: "progress.json",
    Clusters: "clusters.json",
    Results: RESULTS_FILE,
}


def plan_template(task: str) -> str:
    return (files(__package__) / f"new_{task}_plan.toml").read_text("utf-8")


def is_study(folder: Path) -> bool:
    return os.path.isfile(folder / SETTINGS_FILE)  # noqa: PTH113 (false for a closed folder too)


class Study:
    def __init__(self, folder: Path) -> None:
        if not is_study(folder):
            raise InputError(f"{folder} is not a study. Make one with `wattshed study new`.")
        self.folder = folder
        self.plan_path = folder / "plan.toml"
        self.model_path = folder / MODEL_FILE
        self.traces_folder = folder / "traces"

    @classmethod
    def create(
        cls,
        folder: Path,
        plan: str,
        *,
        analyst_name: str | None = None,
        analyst_folder: Path | None = None,
        relay: Path | None = None,
        earlier: Study | None = None,
        beside: Files | None = None,
    ) -> Self:
        """`plan` is TOML, and `beside` any code that it names.

        Studies in one parent folder share an analyst, and so its sites.
        """
        require_empty(folder)
        home = analyst_folder or folder.resolve().parent / "analyst"
        if folder.resolve() in (home.resolve(), (relay or home.parent / "relay").resolve()):
            raise InputError(f"{folder} is where the analyst or the relay goes. Name another.")
        if not is_analyst(home):
            Analyst.create(home, analyst_name or getpass.getuser(), relay)
        analyst = Analyst(home)
        if analyst_name not in (None, analyst.name) or (relay and not analyst.uses(relay)):
            raise InputError(
                f"{home} belongs to {analyst.name}, with the relay {analyst.relay_address}. "
                "Leave out --analyst and --relay, or give a new --analyst-folder."
            )
        for name, text in {"plan.toml": plan, **(beside or {})}.items():
            write_whole(folder / name, text.encode())
        settings = Settings(analyst=os.path.relpath(home.resolve(), folder.resolve()))
        if earlier and (results := earlier.results()):
            write_whole(folder / START_MODEL_FILE, earlier.model_path.read_bytes())
            settings.earlier_clusters = results.clusters
        settings.save(folder / SETTINGS_FILE)
        return cls(folder)

    @cached_property
    def settings(self) -> Settings:
        return Settings.load(self.folder / SETTINGS_FILE)

    @property
    def analyst_folder(self) -> Path:
        return (self.folder / self.settings.analyst).resolve()

    @cached_property
    def analyst(self) -> Analyst:
        return Analyst(self.analyst_folder)

    @property
    def busy_message(self) -> str:
        return f"{self.folder} is running. Follow it with `wattshed study status`, or stop it."

    def sole_runner(self) -> AbstractContextManager[None]:
        return only_process(self.folder / "run.lock", self.busy_message)

    def _load[Stored: (Submission, Progress, Clusters, Results)](
        self, kind: type[Stored]
    ) -> Stored | None:
        path = self.folder / FILES[kind]
        return kind.load(path) if path.exists() else None

    def submission(self) -> Submission | None:
        return self._load(Submission)

    def progress(self) -> Progress:
        return self._load(Progress) or Progress()

    def clusters(self) -> Clusters | None:
        return self._load(Clusters)

    def results(self) -> Results | None:
        return self._load(Results)

    def save(self, record: Submission | Progress | Clusters | Results) -> None:
        record.save(self.folder / FILES[type(record)])

    def is_running(self) -> bool:
        """Also while it waits for sites."""
        return any(is_held(self.folder / name) for name in ("run.lock", WAIT_LOCK))

    def has_begun(self) -> bool:
        return bool(self.progress().rounds or self.clusters())

    def save_plan(self, text: str) -> AnyPlan:
        """Nothing is saved unless it is a whole plan."""
        if len(text.encode()) > MAX_PLAN_BYTES:
            raise InputError(f"The plan is over {MAX_PLAN_BYTES // 1024} KB. Shorten it.")
        plan = parse_plan(text, Path(self.plan_path.name))
        if self.has_begun() or self.is_running():
            raise InputError("This study has started, so its plan is fixed. Make a new study.")
        write_whole(self.plan_path, text.encode())
        return plan

    def siblings(self) -> list[Study]:
        """This study, and the same analyst's others in its parent folder."""
        found, analyst = [], self.analyst_folder
        for one in map(Study, filter(is_study, sorted(self.folder.resolve().parent.iterdir()))):
            with suppress(InputError, OSError):  # a damaged one must not hide the rest
                found += [one] * (one.analyst_folder == analyst)
        return found

    def save_awaited(self, awaiting: Awaiting | None) -> None:
        if awaiting:
            awaiting.save(self.folder / AWAITING_FILE)
        else:
            (self.folder / AWAITING_FILE).unlink(missing_ok=True)

    def awaited(self) -> Awaiting | None:
        with suppress(FileNotFoundError):
            awaiting = Awaiting.load(self.folder / AWAITING_FILE)
            return awaiting if self.is_running() else None
        return None

    def record(self, received: Received) -> None:
        with (self.folder / RECORD_FILE).open("ab", buffering=0) as file:
            file.write(
                f"\n{received.model_dump_json()}".encode()
            )  # so that a torn line harms no other

    def recorded_lines(self) -> list[bytes]:
        path = self.folder / RECORD_FILE
        return list(filter(None, path.read_bytes().splitlines())) if path.exists() else []

    def _checkpoint(self, round_number: int | str) -> Path:
        return self.folder / "checkpoints" / f"round{round_number}.safetensors"

    def models(self, round_number: int) -> Models:
        """Each cluster's weights after a round."""
        path = self._checkpoint(round_number)
        try:
            tensors = from_bytes(path.read_bytes())
            clusters = {int(name.partition("/")[0]) for name in tensors}
        except ValueError:
            raise InputError(f"{path} is damaged. Restore it from a backup.") from None
        return {cluster: under(str(cluster), tensors) for cluster in sorted(clusters)}

    def save_models(self, round_number: int, models: Models) -> None:
        tensors = flattened({str(cluster): weights for cluster, weights in models.items()})
        write_whole(self._checkpoint(round_number), to_bytes(tensors))

    def keep_models(self, round_numbers: set[int]) -> None:
        pattern = self._checkpoint("*")
        for path in set(pattern.parent.glob(pattern.name)) - set(
            map(self._checkpoint, round_numbers)
        ):
            path.unlink()
