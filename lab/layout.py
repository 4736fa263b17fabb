"""A simulation's folder."""

from dataclasses import dataclass
from pathlib import Path

from wattshed.datasites.site import Site, is_site
from wattshed.orchestrator.study import Study, is_study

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

    def site_folders(self) -> list[Path]:
        return [path for path in sorted(self.sites_folder.iterdir()) if is_site(path)]

    def sites(self) -> list[Site]:
        return list(map(Site, self.site_folders()))


def simulation_around(folder: Path) -> Simulation | None:
    """The simulation that this folder is, or is a study of."""
    if is_simulation(folder):
        return Simulation(folder)
    around = Simulation(folder.resolve().parent)
    if not (is_simulation(around.folder) and is_study(folder)):
        return None
    return around if Study(folder).analyst_folder == around.study().analyst_folder else None
