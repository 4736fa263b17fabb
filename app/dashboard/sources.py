"""What a folder has to show."""

from dataclasses import dataclass
from pathlib import Path

from wattshed.datasites.site import Site, is_site
from wattshed.lab.layout import Simulation, is_simulation
from wattshed.orchestrator.study import Study, is_study
from wattshed.protocol.errors import InputError


@dataclass(frozen=True)
class Sources:
    study: Study | None
    sites: list[Site]


def sources_in(folder: Path) -> Sources:
    if is_simulation(folder):
        return Sources(Simulation(folder).study(), Simulation(folder).sites())
    if is_study(folder):
        return Sources(Study(folder), [])
    if is_site(folder):
        return Sources(None, [Site(folder)])
    raise InputError(
        f"{folder} is not a site's folder, a study's or a simulation's. "
        "Name one of those; `wattshed demo` makes all three."
    )
