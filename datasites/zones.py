"""Time zones by name."""

from zoneinfo import ZoneInfo, available_timezones

import tzlocal

from wattshed.protocol.errors import InputError

NO_PLACE = ("UTC", "Etc/UTC")  # as on servers, and for meters that keep one clock all year


def zone_named(name: str | None) -> ZoneInfo:
    """Without a name, this machine's zone."""
    name = name or tzlocal.get_localzone_name() or "UTC"
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        for known in available_timezones():
            if known.lower() == name.lower():
                return ZoneInfo(known)
    raise InputError(f"{name!r} is not a time zone. Give one such as --timezone Europe/Paris.")
