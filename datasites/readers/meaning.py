"""What a column's name, or a register's, says about its values."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.vocabulary import plain


class Role(StrEnum):
    IMPORT = "import"
    EXPORT = "export"
    NET = "net"
    GRID = "grid"  # the mains, signed or not
    USE = "use"  # a utility means import by it, and an inverter the home's load
    BARE = "bare"  # only a unit, or a word such as "value"
    SOLAR = "solar"
    GENERATION = "generation"  # a utility means export by it, and an inverter solar
    BATTERY = "battery"
    CHARGE = "charge"
    APPLIANCE = "appliance"
    UNKNOWN = "unknown"
    OTHER = "other"  # money, volts, gas


class Part(NamedTuple):
    """One of several that add up."""

    kind: str
    name: str


class Meaning(NamedTuple):
    role: Role
    appliance: str = ""
    part: Part | None = None
    unit: str | None = None
    is_power: bool | None = None
    is_register: bool = False
    restarts: bool = False  # a register that returns to zero each day or month
    strange: str = ""  # the words that are not understood


def unit_in(text: str) -> str | None:
    """`text` is plain."""
    return next((unit for unit, pattern in words.UNITS.items() if pattern.search(text)), None)


def is_unit(cell: str) -> bool:
    return any(pattern.fullmatch(plain(cell)) for pattern in words.UNITS.values())


_KNOWN = (
    *(words.PHASE, words.TARIFF, words.REGISTER, words.DAILY, *words.UNITS.values()),
    *(words.EXPORT, words.IMPORT, words.NET, words.GRID, words.USE, words.SOLAR, words.GENERATION),
    *(words.BATTERY, words.POWER, words.ENERGY, words.FILLER),
)


def _strange(text: str) -> str:
    for pattern in _KNOWN:
        text = pattern.sub(" ", text)
    return " ".join(text.split())


def _role(text: str, appliance: str) -> Role:
    exports, imports = words.EXPORT.search(text), words.IMPORT.search(words.EXPORT.sub("", text))
    if words.NOT_ELECTRICITY.search(text):
        return Role.OTHER
    if appliance and not re.search(r"\bmains\b", text):
        return Role.APPLIANCE
    if words.OTHER_FUEL.search(text):
        return Role.OTHER
    if words.BATTERY.search(text):
        if words.GRID.search(text) or words.SOLAR.search(text):
            return Role.OTHER  # a flow between two things that are each counted already
        charges = words.CHARGE.search(text) and not words.DISCHARGE.search(text)
        return Role.CHARGE if charges else Role.BATTERY
    if exports and imports:
        return Role.NET
    for role, found in (
        (Role.EXPORT, exports),
        (Role.SOLAR, words.SOLAR.search(text)),
        (Role.IMPORT, imports),
        (Role.GENERATION, words.GENERATION.search(text)),
        (Role.NET, words.NET.search(text) and not words.GRID.search(text)),
        (Role.GRID, words.GRID.search(text)),
        (Role.USE, words.USE.search(text)),
    ):
        if found:
            return role
    return Role.UNKNOWN


def _part(text: str, strange: str) -> Part | None:
    names = [found[0][-1] for found in words.PHASE.finditer(text)]
    # A lone letter is a phase in "Active energy (A)", but not in "Meter A".
    if strange in ("a", "b", "c") and not names and not words.HOME.search(text):
        names = [strange] * bool(words.POWER.search(text) or words.ENERGY.search(text))
    phase = [
        f"phase {name.translate(str.maketrans('123rst', 'abcabc')).upper()}" for name in names[:1]
    ]
    tariff = words.TARIFF.findall(text)
    if not (phase or tariff):
        return None
    return Part("tariff" if tariff else "phase", " ".join(phase + tariff))


@lru_cache(maxsize=4096)
def meaning_of(label: str) -> Meaning:
    text = plain(label)
    unnumbered = re.sub(r"\d", " ", text)
    appliance = next((name for name, one in words.APPLIANCES.items() if one.search(unnumbered)), "")
    role, strange, unit = _role(text, appliance), _strange(text), unit_in(text)
    if (part := _part(text, strange)) and len(strange) == 1:
        strange = ""
    is_power = None
    if words.POWER.search(text) or words.ENERGY.search(text):
        is_power = not words.ENERGY.search(text)
    return Meaning(
        Role.BARE if role == Role.UNKNOWN and not strange else role,
        appliance if role == Role.APPLIANCE else "",
        part,
        unit,
        is_power,
        bool(words.REGISTER.search(text)),
        bool(words.DAILY.search(text)),
        strange,
    )
