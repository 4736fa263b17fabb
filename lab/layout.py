"""A simulation's folder."""

from dataclasses import dataclass
from pathlib import Path

from wattshed.datasites.site import Site, is_site
from wattshed.orchestrator.study import Study

MARKER_FILE = "simulation.json"


def is_simulation(folder: Path) -> bool:
    return (folder / MARKER_FILE).is_file()


@dataclass(frozen=True)
class Simulation:
    folder: Path

    @property
    def study_folder(self) -> Path:
        return self.folder / "study"

    @property
    def sites_folder(self) -> Path:
        return self.folder / "sites"

    def study(self) -> Study:
        return Study(self.study_folder)

    def sites(self) -> list[Site]:
        return [Site(path) for path in sorted(self.sites_folder.iterdir()) if is_site(path)]


def simulation_around(folder: Path) -> Simulation | None:
    """The simulation that this folder is, or is the study of."""
    if is_simulation(folder):
        return Simulation(folder)
    around = Simulation(folder.resolve().parent)
    return (
        around if is_simulation(around.folder) and around.study_folder == folder.resolve() else None
    )
