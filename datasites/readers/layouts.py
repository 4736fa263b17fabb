"""What known exports mean and do not say."""

import re
from typing import Literal, NamedTuple

from wattshed.datasites.readers.vocabulary import plain


class Layout(NamedTuple):
    name: str = ""
    header: tuple[str, ...] = ()  # each pattern is the whole of some plain column name
    zone: str | None = None  # where all its customers live
    usual_zone: str | None = None  # where most do
    stamps: Literal["start", "end"] | None = None
    day_first: bool | None = None
    unit: str | None = None
    only: str = ".*"  # the columns worth reading
    generation_is_solar: bool = False  # and not export
    states: bool = False  # sensors that report on change, whose energy is always a register


OWN = Layout("Wattshed", ("timestamp", "mains w"), stamps="start")
LAYOUTS = (
    OWN,
    Layout("weather", ("timestamp", "temperature c"), stamps="start"),
    Layout("Home Assistant", ("entity id", "state", "last (changed|updated)"), states=True),
    Layout("Emporia", ("time bucket.*",), stamps="start", day_first=False),
    Layout("HomeWizard", ("time", "import (t1 )?kwh"), usual_zone="Europe/Amsterdam"),
    Layout(
        "Shelly Pro",
        ("timestamp", "([abc] )?total act energy"),
        stamps="start",
        unit="Wh",
        only="([abc] )?total act (ret )?energy",
    ),
    Layout("Enphase", ("energy produced k?wh", "energy consumed k?wh"), generation_is_solar=True),
    Layout("eGauge", ("use kwh?", "gen kwh?"), generation_is_solar=True),
    Layout("Sense", ("device id", "name", "avg wattage"), only="name|kwh"),
    Layout("EDF", ("date et heure de releve.*",), "Europe/Paris", stamps="end", day_first=True),
    Layout("Enedis", ("horodate", "valeur"), "Europe/Paris", stamps="end", day_first=True),
    Layout("Fluvius", ("(code )?ean( code)?", "regist(er|re)"), "Europe/Brussels", day_first=True),
    Layout("Netz NÖ", ("messzeitpunkt",), "Europe/Vienna", stamps="end", day_first=True),
    Layout("CNMC", ("cups",), usual_zone="Europe/Madrid", stamps="end", day_first=True),
    Layout("ESB Networks", ("mprn", "read type"), "Europe/Dublin", day_first=True),
    Layout("Green Button", ("type", "date", "start time", "end time"), day_first=False),
)


def layout_of(header: list[str]) -> Layout:
    names = {plain(name) for name in header}
    for layout in LAYOUTS:
        if all(any(re.fullmatch(one, name) for name in names) for one in layout.header):
            return layout
    return Layout()
