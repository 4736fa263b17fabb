"""The owner's privacy budget: what each date has spent, over all studies and analysts.

Charges go by date, not by file, so importing readings again brings no new budget.
"""

import sqlite3
from dataclasses import dataclass

from pydantic import ValidationError

from wattshed.datasites.requests import Request, requests_in
from wattshed.datasites.site import Site
from wattshed.protocol.accounting import (
    Charge,
    Days,
    covers,
    epsilon_of,
    mu_squared_of,
    mu_squared_on,
    stretches,
)
from wattshed.protocol.errors import InputError
from wattshed.protocol.guarantee import whole_charges
from wattshed.protocol.messages import Kind
from wattshed.protocol.sections import Budget
from wattshed.protocol.text import first_problem

ROUNDING = 1e-9  # so that a study of exactly the cap fits


@dataclass(frozen=True)
class Stretch:
    """Days that have been charged alike. Each ε is for one of them."""

    days: Days
    spent_epsilon: float
    promised_epsilon: float  # once the approved studies have ended


def cap_in(db: sqlite3.Connection) -> Budget:
    return Budget(**db.execute("SELECT * FROM cap").fetchone())


def cap_of(site: Site) -> Budget:
    with site.database.transaction() as db:
        return cap_in(db)


def set_cap(site: Site, epsilon: float) -> None:
    """A lower cap also stops approved studies, as soon as they would pass it."""
    try:
        Budget(epsilon=epsilon)
    except ValidationError as error:
        raise InputError(f"The cap's {first_problem(error)}. Give another --cap.") from None
    with site.database.transaction() as db:
        db.execute("UPDATE cap SET epsilon = ?", (epsilon,))


def _spent_by(db: sqlite3.Connection) -> dict[tuple[int, Kind], Charge]:
    rows = db.execute("SELECT * FROM charges")
    return {
        (row["request"], row["kind"]): Charge.model_validate_json(row["charge"]) for row in rows
    }


def spent_in(db: sqlite3.Connection) -> list[Charge]:
    return list(_spent_by(db).values())


def _still_to_come(spent: dict[tuple[int, Kind], Charge], request: Request) -> list[Charge]:
    coming = []
    for kind, whole in whole_charges(request.plan()).items():
        so_far = spent.get((request.number, kind))
        steps = whole.steps - (so_far.steps if so_far else 0)
        if steps and (kind == "score" or not request.finished_s):
            coming.append(whole.model_copy(update={"steps": steps}))
    return coming


def _reserved(db: sqlite3.Connection, *, but: int | None = None) -> list[Charge]:
    live = (one for one in requests_in(db) if one.live_approval and one.number != but)
    spent = _spent_by(db)
    return [charge for request in live for charge in _still_to_come(spent, request)]


def _fullest(new: list[Charge], others: list[Charge]) -> tuple[float, Days | None]:
    """The largest μ² that the new charges would leave on any of their days, and where."""
    every = new + others
    touched = [
        days
        for days in stretches(one.days for one in every)
        if any(covers(one.days, days) for one in new)
    ]
    return max(((mu_squared_on(days, every), days) for days in touched), default=(0.0, None))


def _passes(cap: Budget, mu_squared: float) -> bool:
    return mu_squared > mu_squared_of(cap.epsilon, cap.delta) * (1 + ROUNDING)


def _with_request(db: sqlite3.Connection, request: Request) -> tuple[float, Days | None]:
    others = spent_in(db) + _reserved(db, but=request.number)
    return _fullest(_still_to_come(_spent_by(db), request), others)


def epsilon_if_approved(site: Site, request: Request) -> float | None:
    """Of the fullest day that it would still charge, with all other approved studies."""
    with site.database.transaction() as db:
        mu_squared, days = _with_request(db, request)
        return epsilon_of(mu_squared, cap_in(db).delta) if days else None


def require_room(db: sqlite3.Connection, request: Request) -> None:
    """For the whole study. Approve in the same transaction, which is what reserves it."""
    cap, (mu_squared, days) = cap_in(db), _with_request(db, request)
    if _passes(cap, mu_squared):
        raise InputError(
            f"This study would take your days from {days} to ε = "
            f"{epsilon_of(mu_squared, cap.delta):.2f}, past your cap of {cap.epsilon:g}. Reject "
            "it, revoke another study, or raise the cap with `wattshed site budget --cap`."
        )


def has_room(db: sqlite3.Connection, charge: Charge) -> bool:
    return not _passes(cap_in(db), _fullest([charge], spent_in(db))[0])


def spend(db: sqlite3.Connection, request: Request, kind: Kind, charge: Charge) -> None:
    if so_far := _spent_by(db).get((request.number, kind)):
        charge = charge.model_copy(update={"steps": so_far.steps + charge.steps})
    values = request.number, kind, charge.model_dump_json()
    db.execute("INSERT OR REPLACE INTO charges VALUES (?, ?, ?)", values)


def balance_in(db: sqlite3.Connection) -> list[Stretch]:
    spent, delta = spent_in(db), cap_in(db).delta
    promised = spent + _reserved(db)
    return [
        Stretch(days, *(epsilon_of(mu_squared_on(days, one), delta) for one in (spent, promised)))
        for days in stretches(one.days for one in promised)
    ]
