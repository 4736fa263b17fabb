"""A relay, an orchestrator and sites as the real commands, each with its own disk and link.

The disks are small file systems in memory, so this needs a mount namespace of its own.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.datasites import consent, ledger
from wattshed.datasites.intake import add_files
from wattshed.datasites.site import Site
from wattshed.lab.local_relay import LocalRelay
from wattshed.lab.wire import Wire
from wattshed.orchestrator.analyst import RELAY_KEY_FILE, Analyst
from wattshed.orchestrator.study import Study
from wattshed.protocol.nats.access import AnalystKey, Login

IN_OWN_NAMESPACE = ("unshare", "--map-root-user", "--mount")
DISK = "size=200m"
ANY_STUDY_CAP = 100.0


@dataclass
class Party:
    disk: Path
    wire: Wire
    log: Path
    arguments: Sequence[str | Path] = ()
    process: subprocess.Popen[bytes] | None = None
    exits: list[int] = field(default_factory=list)  # but for those that were kills

    def tend(self) -> None:
        """Starts it again, as a service manager would."""
        if self.process and (status := self.process.poll()) is not None:
            self.exits.append(status)
            self.process = None
        elif self.process is None:
            command = [Path(sys.executable).with_name("wattshed"), *self.arguments]
            with self.log.open("ab") as log:
                settings = os.environ | {"OMP_NUM_THREADS": "1", "WATTSHED_LOG": "json"}
                self.process = subprocess.Popen(command, stdout=log, stderr=log, env=settings)

    def kill(self) -> bool:
        if self.process is None or self.process.poll() is not None:
            return False
        self.process.kill()
        self.process.wait()
        self.process = None
        return True

    def through_wire(self, login: Login) -> Login:
        return login.model_copy(update={"port": self.wire.port})


@dataclass
class Deployment:
    relay: LocalRelay
    orchestrator: Party
    sites: list[Party]
    analyst: Analyst  # with a link of its own
    addresses: list[str]
    study: Study = field(init=False)

    def begin(self, name: str, plan: str) -> None:
        self.study = Study.create(self.orchestrator.disk / name, plan)
        self.orchestrator.arguments = "study", "run", self.study.folder, "--wait"
        self.orchestrator.exits.clear()

    def tend(self) -> None:
        for site in self.sites:
            site.tend()
        if 0 not in self.orchestrator.exits:
            self.orchestrator.tend()


def site_of(party: Party) -> Site:
    return Site(party.disk / party.disk.name)


@contextmanager
def deployed(root: Path, homes: Sequence[Path]) -> Iterator[Deployment]:
    """Each owner approves whatever the analyst asks."""
    with ExitStack() as stack:

        def disk(name: str) -> Path:
            (folder := root / name).mkdir(parents=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", DISK, name, folder], check=True)
            stack.callback(lambda: subprocess.run(["umount", "--lazy", folder], check=False))
            return folder

        def party(name: str) -> Party:
            made = Party(disk(name), stack.enter_context(Wire(relay.port)), root / f"{name}.log")
            stack.callback(made.kill)
            return made

        relay = stack.enter_context(LocalRelay(disk("relay") / "nats", log=root / "relay.log"))
        orchestrator, sites = party("orchestrator"), [party(home.stem) for home in homes]
        analyst = Analyst.create(orchestrator.disk / "analyst", "The analyst", relay.key_file)
        for one, home in zip(sites, homes, strict=True):
            site = Site.create(one.disk / home.stem, ZoneInfo("UTC"))
            add_files(site, [home])
            ledger.set_cap(site, ANY_STUDY_CAP)
            invitation = analyst.invite(home.stem)[1]
            assert invitation.login is not None
            login = one.through_wire(invitation.login)
            enrolment = site.join(invitation.model_copy(update={"login": login}))
            consent.add_rule(site, enrolment, accept_no_privacy=True, days=1)
            one.arguments = "site", "serve", site.folder
        key = AnalystKey.load(relay.key_file)
        key.login = orchestrator.through_wire(key.login)
        key.save(analyst.folder / RELAY_KEY_FILE)
        while len(addresses := list(analyst.enrolled().values())) < len(homes):
            analyst.mailbox.wait("joins", 1)
        yield Deployment(relay, orchestrator, sites, analyst, addresses)
