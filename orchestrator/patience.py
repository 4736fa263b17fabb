"""Seeing a study through, while the relay and the sites come and go."""

import logging
import time
from contextlib import suppress

from wattshed.orchestrator.engine import NotEnoughSites
from wattshed.orchestrator.progress import WAITING, OnRound
from wattshed.orchestrator.requests import remind, submit
from wattshed.orchestrator.running import run_study
from wattshed.orchestrator.study import WAIT_LOCK, Results, Study
from wattshed.protocol.backoff import Backoff
from wattshed.protocol.errors import may_pass
from wattshed.protocol.files import only_process
from wattshed.protocol.syft.connection import DECISIONS

PAUSE_S = (0.5, 600.0)
REMIND_S = (5.0, 6 * 3600.0)

log = logging.getLogger(__name__)


def _ask_sites(study: Study, *, reminding: bool) -> None:
    if study.submission() is None:
        if not study.analyst.enrolled():
            raise NotEnoughSites("No site has joined yet.")
        submit(study)
    if reminding:
        remind(study)


def see_through(
    study: Study, on_round: OnRound = lambda _: None, *, wait: bool = False, turns: int = 1
) -> Results:
    """Once begun, it outlasts a lost relay or a full disk. With `wait`, also a lack of sites."""
    if not wait:
        study.analyst.enrolled()  # a relay that is away from the start is more likely a mistake
    backoff, reached, said, reminders = Backoff(*PAUSE_S), None, "", Backoff(*REMIND_S)
    remind_at = time.monotonic() + reminders.next_s()
    with only_process(study.folder / WAIT_LOCK, study.busy_message):
        while True:
            if reminding := time.monotonic() > remind_at:
                remind_at = time.monotonic() + reminders.next_s()
            try:
                if wait:
                    _ask_sites(study, reminding=reminding)
                return run_study(study, on_round, turns=turns)
            except Exception as cause:
                lacks_sites = isinstance(cause, NotEnoughSites)
                if not (may_pass(cause) or (wait and lacks_sites)):
                    raise
                if said != (said := str(cause)):
                    log.warning("%s %s", WAITING, said)
            progress = study.progress()
            if reached != (reached := (progress.last_round, len(progress.finished))):
                backoff.reset()
            pause_s = backoff.next_s()
            if lacks_sites:
                with suppress(OSError):
                    study.analyst.mailbox.wait(
                        DECISIONS, min(pause_s, 60 if study.submission() else 5)
                    )
            time.sleep(PAUSE_S[0] if lacks_sites else min(pause_s, 60))
