"""Answering the queries that wait for a site."""

import logging
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from wattshed.datasites.children import end_with_parent
from wattshed.datasites.queries import Query, Refused
from wattshed.datasites.release import permit, refuse, release
from wattshed.datasites.requests import Request
from wattshed.datasites.site import Site
from wattshed.protocol.errors import may_pass
from wattshed.protocol.logs import start_logging
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.messages import QUERIES, REFUSALS, unpack
from wattshed.protocol.tensors import Tensors, widened

if TYPE_CHECKING:
    from wattshed.datasites.tasks import Part

log = logging.getLogger("wattshed.datasites.runner")


class Runner:
    def __init__(self, site: Site) -> None:
        self.site = site
        self._open: dict[int, Part] = {}
        self.refresh()

    def refresh(self) -> None:
        """Notice analysts that the owner has joined since."""
        self._mailboxes = {one.analyst: self.site.mailbox(one) for one in self.site.enrolments()}

    def answer_waiting(self) -> bool:
        """Whether there was anything to answer."""
        return self._each_waiting(self._answer)

    def fail_waiting(self) -> None:
        """After a crash, so that the same query does not cause another."""
        self._each_waiting(lambda mailbox, query: refuse(self.site, mailbox, query, "failed"))

    def _each_waiting(self, handle: Callable[[Mailbox, Query], None]) -> bool:
        found, trouble = False, None
        for analyst, mailbox in self._mailboxes.items():
            try:
                for key in mailbox.waiting(QUERIES, analyst):
                    found = True
                    self._handle(mailbox, analyst, key, handle)
            except Exception as error:  # one analyst's relay must not hold up another's
                if not may_pass(error):
                    raise
                trouble = error
        if trouble:
            raise trouble
        return found

    def _handle(
        self, mailbox: Mailbox, analyst: str, key: str, handle: Callable[[Mailbox, Query], None]
    ) -> None:
        try:
            header, tensors = unpack(mailbox.read(key))
        except ValueError as cause:
            mailbox.set_aside(key, cause)
        else:
            handle(mailbox, Query(analyst, header, widened(tensors)))
            mailbox.discard(key)

    def _answer(self, mailbox: Mailbox, query: Query) -> None:
        what = f"{query.header.study}, {query.header.title}"
        try:
            request, answered = permit(self.site, query)
            release(self.site, mailbox, query, None if answered else self._work(request, query))
            log.info("%s: answered", what)
        except Refused as refused:
            log.info("%s: declined, as %s", what, REFUSALS[refused.code])
            refuse(self.site, mailbox, query, refused.code)
        except Exception as error:
            if may_pass(error):  # the query stays, and is answered when the trouble is over
                raise
            self._open.clear()  # work that broke off may have left a network in any state
            self.site.log_failure(what)
            refuse(self.site, mailbox, query, "failed")

    def _work(self, request: Request, query: Query) -> Tensors:
        # Torch loads only once there is approved work.
        from wattshed.datasites.tasks import part_in

        assert request.approval is not None
        erasure = self.site.last_erasure()
        try:
            known = self._open.get(request.number)
            if known is None or known.scope != request.approval.scope:
                known = self._open[request.number] = part_in(self.site, request)
            return known.answer(query)
        finally:
            if self.site.last_erasure() != erasure:  # it may have saved a model since
                self._open.clear()
                shutil.rmtree(request.folder(self.site), ignore_errors=True)


if __name__ == "__main__":
    start_logging()
    end_with_parent()
    Runner(Site(Path(sys.argv[1]))).fail_waiting()
