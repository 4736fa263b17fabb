"""What an owner says of a file where the file itself is unclear."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict

from wattshed.datasites.readers.meaning import is_unit, unit_in
from wattshed.datasites.readers.vocabulary import plain
from wattshed.datasites.zones import zone_named
from wattshed.protocol.errors import InputError

ASSIGNMENT = re.compile(r"(?P<name>.+)=\s*(?P<target>[\w -]{1,40}?)(\s+in\s+(?P<parent>.+?))?\s*")


def digest(text: str) -> str:
    """Stands in for a name or a number, and is too short to give it away."""
    return f"#{hashlib.sha256(plain(text).encode()).hexdigest()[:7]}"


def is_digest(text: str) -> bool:
    return bool(re.fullmatch(r"#[0-9a-f]{7}", text))


class Assignment(NamedTuple):
    target: str  # an appliance, or mains, export, solar, battery or ignore
    parent: str | None = None  # the column or appliance whose meter measures this one too


class Answers(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    timezone: str | None = None
    unit: str | None = None
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    stamps: Literal["start", "end"] | None = None
    is_register: bool | None = None
    meter: str | None = None  # a digest
    mains: tuple[str, ...] = ()
    assigned: dict[str, Assignment] = {}

    @classmethod
    def from_options(
        cls,
        *,
        timezone: str | None = None,
        unit: str | None = None,
        day_first: bool | None = None,
        decimal: str | None = None,
        stamps: str | None = None,
        register: bool | None = None,
        meter: str | None = None,
        columns: Sequence[str] | None = None,
        maps: Sequence[str] | None = None,
    ) -> Self:
        """As people type them."""
        if unit is not None and not is_unit(unit):
            raise InputError(f"--unit cannot be {unit!r}. Give W, kW, Wh or kWh.")
        return cls(
            timezone=timezone and zone_named(timezone).key,
            unit=unit and unit_in(plain(unit)),
            day_first=day_first,
            decimal=decimal and {"comma": ",", "point": "."}[decimal],
            stamps=stamps,
            is_register=register,
            meter=meter and digest(meter),
            mains=tuple(columns or ()),
            assigned=dict(map(_assignment, maps or ())),
        )

    def over(self, earlier: Answers) -> Answers:
        given = {name: value for name, value in self if value not in (None, ())}
        return earlier.model_copy(update=given | {"assigned": earlier.assigned | self.assigned})


NO_ANSWERS = Answers()


def _assignment(text: str) -> tuple[str, Assignment]:
    found = ASSIGNMENT.fullmatch(text[:1000])
    target = plain(found["target"]).replace(" ", "_").removesuffix("_w") if found else ""
    if not found or not re.fullmatch(r"[a-z][a-z0-9_]*", target) or target in ("other", "load"):
        raise InputError(
            f"--map cannot read {text!r}. Name a column and an appliance, as in 'Plug=fridge'."
        )
    return plain(found["name"]), Assignment(target=target, parent=found["parent"])


@dataclass(frozen=True)
class Context:
    """All that a reader knows beside the file."""

    zone: ZoneInfo  # the site's or the machine's
    given: Answers
    remembered: Mapping[str, Answers] = field(default_factory=dict)  # by kind of file

    def answers_for(self, kind: str) -> Answers:
        return self.given.over(self.remembered.get(kind, NO_ANSWERS))
