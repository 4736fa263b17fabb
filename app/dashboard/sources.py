"""What a folder has to show. Pages reach nothing but this, and take no path from the browser."""

from dataclasses import dataclass
from pathlib import Path

from wattshed.datasites.site import Site, is_site
from wattshed.lab.audit.outcomes import outcomes_in
from wattshed.lab.layout import Simulation, is_simulation
from wattshed.orchestrator.study import Study, is_study
from wattshed.protocol.errors import InputError


@dataclass(frozen=True)
class Sources:
    folder: Path
    sites: tuple[Path, ...] = ()
    study: Path | None = None
    simulation: Simulation | None = None
    for_auditor: bool = False  # whose link must not let them invite, start or approve

    def studies(self) -> list[Study]:
        """The named one first."""
        others = Study(self.study).siblings() if self.study else []
        return sorted(others, key=lambda one: one.folder != self.study)


def sources_in(folder: Path) -> Sources:
    if is_simulation(folder):
        around = Simulation(folder)
        return Sources(folder, tuple(around.site_folders()), around.study().folder, around)
    if is_study(folder):
        return Sources(folder, study=folder)
    if is_site(folder):
        return Sources(folder, (Site(folder).folder,))
    if outcomes_in(folder):
        return Sources(folder)
    raise InputError(
        f"{folder} is not a site's folder, a study's, a simulation's or an audit's. Name one of "
        "those, or make one with `wattshed site init`, `study new` or `demo`."
    )
