"""Inverters that give each route, such as "PV to battery", and no total for either end."""

import re
from dataclasses import replace

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.channels import Channel
from wattshed.datasites.readers.meaning import Part, Role

ENDS = (  # each with its role as the source, and as the sink
    (words.GRID, Role.IMPORT, Role.EXPORT),
    (words.SOLAR, Role.SOLAR, None),
    (words.BATTERY, Role.BATTERY, Role.CHARGE),
    (words.USE, None, None),
)
FEWEST = 3  # with fewer, "Solar to grid" is just the export


def _roles(channel: Channel) -> list[Role] | None:
    text = words.plain(channel.label)
    sides = re.split(r" (?:to|zu[mr]?|naar|vers) ", text)
    if len(sides) != 2 or words.NOT_ELECTRICITY.search(text):
        return None
    source, sink = (next((one for one in ENDS if one[0].search(side)), None) for side in sides)
    return [role for role in (source[1], sink[2]) if role] if source and sink else None


def by_their_ends(channels: list[Channel]) -> list[Channel]:
    """A route counts as a part of what its source gives, and of what its sink takes."""
    routes = {one: roles for one in channels if (roles := _roles(one)) is not None}
    if len(routes) < FEWEST:
        return channels
    return [one for one in channels if one not in routes] + [
        replace(
            one, meaning=one.meaning._replace(role=role, part=Part("sum", one.label), strange="")
        )
        for one, roles in routes.items()
        for role in roles
    ]
