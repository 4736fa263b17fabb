"""Public holidays by country."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from functools import cache

import holidays


def _calendar(code: str, years: Iterable[int] = ()) -> holidays.HolidayBase:
    country, _, region = code.partition("-")
    return holidays.country_holidays(country, subdiv=region or None, years=years)


@cache
def known_country(code: str) -> str:
    """The code in capitals. Raises ValueError, with the fix, if it names no calendar."""
    code = code.strip().upper()
    if re.fullmatch(r"[A-Z]{2}(-\w{1,20})?", code):
        with suppress(NotImplementedError):
            _calendar(code)
            return code
    raise ValueError(
        f"holds {code[:20]!r}, which has no known holidays: give a two-letter code such as CH, "
        "or one with a region such as CH-ZH"
    )


def holidays_in(code: str, years: Iterable[int]) -> list[date]:
    return list(_calendar(code, years))
