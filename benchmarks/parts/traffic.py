"""The bytes that a study moves, as they lie on the relay: encrypted, and both ways."""

from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.lab.simulation import prepare_plan, run
from wattshed.orchestrator.study import Results
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.relay import FolderRelay


class Counting(FolderRelay):
    moved = 0

    def put(self, key: str, data: bytes) -> None:
        self.moved += len(data)
        super().put(key, data)

    def get(self, key: str) -> bytes | None:
        data = super().get(key)
        self.moved += len(data or b"")
        return data


def traffic_of(plan: AnyPlan, data: Path, out: Path) -> tuple[float, float, Results]:
    """For each site: all bytes, and those of the last round."""
    simulation, ends = prepare_plan(plan, data, out, ZoneInfo("UTC")), []
    study = simulation.study()
    relay = study.analyst.mailbox.relay = Counting(Path(study.analyst.relay_address))
    results = run(simulation, lambda _: ends.append(relay.moved), study)
    sites = len(results.sites)
    return relay.moved / sites, (ends[-1] - ends[-2]) / sites, results
