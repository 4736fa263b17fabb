"""Log lines, as text or as JSON. They tell of events, and never hold a reading."""

import json
import logging
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime

FORMAT_VARIABLE = "WATTSHED_LOG"


class _ToStderr(logging.Handler):
    """Looks up stderr for each line, so that lines land above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if os.environ.get(FORMAT_VARIABLE, "").lower() == "json":
            fields = {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
                "level": record.levelname.lower(),
                "source": record.name,
                "event": record.msg,
                "message": line,
            }
            line = json.dumps(fields)
        with suppress(OSError):  # a full disk must not stop the work that is being told of
            print(line, file=sys.stderr, flush=True)


def start_logging(level: int = logging.INFO) -> None:
    log = logging.getLogger("wattshed")
    log.setLevel(level)
    log.handlers, log.propagate = [_ToStderr()], False  # Opacus gives the root a handler too
