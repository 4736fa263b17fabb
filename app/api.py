"""Wattshed from Python: the functions that the commands and the pages call.

These names stay from one release to the next. Anything else may move.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from wattshed.app.report import report_of
from wattshed.app.running import start_run, stop_run
from wattshed.datasites.consent import add_rule, approve, reject, remove_rule, revoke
from wattshed.datasites.costs import daily_costs
from wattshed.datasites.erasing import erase
from wattshed.datasites.explanation import explain
from wattshed.datasites.intake import add_files, preview_files, remove_files
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.lacking import set_lacking
from wattshed.datasites.leaving import leave
from wattshed.datasites.ledger import set_cap
from wattshed.datasites.readers.answers import Answers
from wattshed.datasites.requests import all_requests
from wattshed.datasites.site import Site, read_invitation
from wattshed.datasites.statement import statement_of
from wattshed.datasites.tariff import Band, Tariff, set_tariff
from wattshed.datasites.usage import daily_usage
from wattshed.lab.audit.annex import annex_of
from wattshed.lab.audit.evidence import evidence_in
from wattshed.lab.audit.verifying import unprotected_rows, verify
from wattshed.lab.hosting import hosted
from wattshed.lab.mock import write_mock_homes
from wattshed.lab.trial import try_plan
from wattshed.orchestrator.requests import site_statuses, submit
from wattshed.orchestrator.study import Study, plan_template
from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import edited

# These load torch, which takes longer than all the rest, so they wait until they are asked for.
if TYPE_CHECKING:
    from wattshed.datasites.disaggregate import disaggregate
    from wattshed.datasites.forecast import forecast
    from wattshed.lab.audit.attacks import plan_and_data
    from wattshed.lab.audit.budgets import compare_budgets
    from wattshed.orchestrator.patience import see_through
else:
    _SLOW = {
        "disaggregate": "datasites.disaggregate",
        "forecast": "datasites.forecast",
        "plan_and_data": "lab.audit.attacks",
        "compare_budgets": "lab.audit.budgets",
        "see_through": "orchestrator.patience",
    }

    def __getattr__(name: str) -> object:
        if name not in _SLOW:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"wattshed.{_SLOW[name]}"), name)


__all__ = [
    "Answers",
    "Band",
    "InputError",
    "Site",
    "Study",
    "Tariff",
    "add_files",
    "add_rule",
    "all_requests",
    "annex_of",
    "approve",
    "compare_budgets",
    "daily_costs",
    "daily_usage",
    "disaggregate",
    "edited",
    "erase",
    "evidence_in",
    "explain",
    "forecast",
    "hosted",
    "leave",
    "plan_and_data",
    "plan_template",
    "preview_files",
    "read_invitation",
    "reject",
    "remove_files",
    "remove_rule",
    "report_of",
    "revoke",
    "see_through",
    "set_cap",
    "set_lacking",
    "set_tariff",
    "site_statuses",
    "start_run",
    "statement_of",
    "stop_run",
    "submit",
    "sync_jobs",
    "try_plan",
    "unprotected_rows",
    "verify",
    "write_mock_homes",
]
