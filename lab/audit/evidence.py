"""What an auditor has been given: sites' statements, and studies' folders."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from pydantic import ValidationError

from wattshed.datasites.site import Site, is_site
from wattshed.datasites.statement import Statement, statement_of
from wattshed.lab.layout import Simulation, is_simulation
from wattshed.orchestrator.study import Study, is_study
from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.request import PLAN_FILE, Files, plan_in

MAX_STATEMENT_BYTES = 2**30


@dataclass
class Evidence:
    statements: list[Statement] = field(default_factory=list)
    studies: list[Study] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.recorded = [(study, study.recorded_lines()) for study in self.studies]


def plan_of(files: Files) -> AnyPlan | None:
    """Also of a request that this version would no longer run."""
    try:
        return plan_in(files.get(PLAN_FILE, ""))
    except ValidationError:
        return None


def evidence_in(paths: Sequence[Path]) -> Evidence:
    """Records are read first, so that a running study's cannot get ahead of its sites' chains."""
    simulations = [Simulation(path) for path in paths if is_simulation(path)]
    studies = [study for one in simulations for study in one.study().siblings()]
    found = Evidence([], studies + [Study(path) for path in paths if is_study(path)])
    for path in filterfalse(is_study, paths):
        if is_simulation(path):
            found.statements += map(statement_of, Simulation(path).sites())
        elif is_site(path):
            found.statements.append(statement_of(Site(path)))
        elif path.is_file() and path.stat().st_size <= MAX_STATEMENT_BYTES:
            found.statements.append(Statement.load(path))
        else:
            raise InputError(
                f"{path} is not a site's folder, a study's or a simulation's, nor a file of at "
                "most 1 GB from `wattshed site receipts --out`. Name one of those."
            )
    return found
