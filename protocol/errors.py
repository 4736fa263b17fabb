"""The errors that users see, and those that pass by themselves."""

import errno
import sqlite3

DISK_TROUBLE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_CANTOPEN")


class InputError(Exception):
    """Something that the user can mend. The message is one line naming the cause and the fix."""


class RelayAway(InputError):
    """The relay cannot be reached just now."""


def may_pass(error: BaseException) -> bool:
    """Whether the same work may succeed later: the relay is away, or a disk or quota is full."""
    if isinstance(error, sqlite3.OperationalError):
        return getattr(error, "sqlite_errorname", "").startswith(DISK_TROUBLE)
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_full or isinstance(error, RelayAway)
