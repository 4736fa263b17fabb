"""Public holidays by country."""

from collections.abc import Iterable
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
    try:
        if code[:2].isalpha() and len(code.partition("-")[0]) <= 3:
            _calendar(code)
            return code
    except NotImplementedError:
        pass
    raise ValueError(
        f"holds {code[:20]!r}, which has no known holidays: give an ISO code such as CH, "
        "or one with a region such as CH-ZH"
    )


def holidays_in(code: str, years: Iterable[int]) -> list[date]:
    return list(_calendar(code, years))
