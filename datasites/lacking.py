"""The appliances that an owner has ticked off, because the home has none."""

import re
from collections.abc import Collection, Iterable

from wattshed.datasites.site import Site
from wattshed.models.appliances import STANDARD_APPLIANCES
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record

LACKING_FILE = "lacking.json"


class Lacking(Record):
    appliances: list[str]


def appliances_named(given: Iterable[str], also_known: Collection[str]) -> set[str]:
    """As people type them: in any case, with commas, or as in `water-heater`."""
    known = list(dict.fromkeys([*STANDARD_APPLIANCES, *also_known]))
    words = filter(None, (word.strip() for text in given for word in text.lower().split(",")))
    names = {re.sub(r"[ -]", "_", word).removesuffix("_w") for word in words}
    if unknown := sorted(names - set(known)):
        raise InputError(f"{unknown[0]!r} is no appliance here. Name any of: {', '.join(known)}.")
    return names


def lacking_at(site: Site) -> set[str]:
    path = site.folder / LACKING_FILE
    return set(Lacking.load(path).appliances) if path.exists() else set()


def set_lacking(site: Site, appliances: Collection[str]) -> None:
    Lacking(appliances=sorted(appliances)).save(site.folder / LACKING_FILE)
