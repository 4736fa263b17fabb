"""The errors that a user can mend, in one line each."""

import sqlite3

from wattshed.protocol.errors import InputError

MENDABLE = (InputError, sqlite3.OperationalError, OSError)


def described(error: Exception) -> str:
    from wattshed.protocol.text import one_line  # `--help` does without pydantic

    text = str(error)
    if isinstance(error, sqlite3.OperationalError):
        text = f"The site's database cannot be used: {error}. Check its permissions and free space."
    elif isinstance(error, OSError):
        where = f"{error.filename2 or error.filename}: " if error.filename else ""
        text = f"{where}{error.strerror or error}. Check the path, its permissions and free space."
    return one_line(text)
