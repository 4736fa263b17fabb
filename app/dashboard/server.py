"""Serving the pages, with Streamlit's defaults changed so that nothing leaves the machine."""

import errno
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
import webbrowser
from dataclasses import replace
from ipaddress import IPv4Address
from pathlib import Path

from wattshed.app.dashboard.sources import sources_in
from wattshed.protocol.errors import InputError

LOOPBACK = "127.0.0.1"
USUAL_PORTS = range(8501, 8601)
SETTINGS = {
    "browser.gatherUsageStats": False,
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.maxUploadSize": 1000,
    "client.toolbarMode": "viewer",
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.disableDataExport": True,  # its CSV files would keep formulas
    "global.developmentMode": False,
    # It would hold up every click, and lose one that came while a page was drawing itself anew.
    "runner.postScriptGC": False,
    "logger.level": "error",
    "theme.light.primaryColor": "#0072B2",
    "theme.dark.primaryColor": "#2E93D1",
}

log = logging.getLogger(__name__)


def _listening(host: str, port: int | None) -> socket.socket:
    for number in [port] if port else USUAL_PORTS:
        try:
            address = IPv4Address(LOOPBACK if host == "localhost" else host)
            return socket.create_server((str(address), number))
        except (ValueError, OSError) as error:
            if getattr(error, "errno", None) not in (errno.EADDRINUSE, errno.EACCES):
                raise InputError(
                    f"Cannot listen on {host!r}. Give --host an IPv4 address of this machine, or "
                    "0.0.0.0."
                ) from None
    raise InputError(f"Port {number} is taken or closed to you. Give another --port.")


def _open_in_browser(link: str, scratch: Path) -> None:
    """Through a private file, since any user can read a program's arguments."""
    if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        page = scratch / "wattshed.html"
        page.write_text(f'<meta http-equiv="refresh" content="0;url={link}">', "ascii")
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()


def serve(folder: Path, port: int | None, host: str = LOOPBACK, *, auditor: bool = False) -> None:
    sources = replace(sources_in(folder.resolve()), for_auditor=auditor)
    with _listening(host, port) as listener, tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # a core stays free for drawing
        import streamlit as st
        import uvicorn
        from streamlit.web.bootstrap import load_config_options

        address, port = listener.getsockname()
        shown = LOOPBACK if IPv4Address(address).is_unspecified else address
        # With an address of its own, Streamlit never asks an outside service for this machine's.
        load_config_options(SETTINGS | {"browser.serverAddress": shown, "server.port": port})
        from wattshed.app.dashboard import page
        from wattshed.app.dashboard.gate import TOKEN, Gate
        from wattshed.app.dashboard.widgets import show_failure

        def show() -> None:
            page.show(sources)

        gate = Gate(st.App(show, on_script_error=show_failure))
        log.info("Preparing the first page.")
        page.warm_up(sources)
        if not IPv4Address(address).is_loopback:
            log.warning("The link is not encrypted, so use it only on a network that you trust.")
        link = f"http://{shown}:{port}/?{TOKEN}={gate.token}"
        print(f"Open {link}\nKeep the link to yourself. Stop with Ctrl-C.", flush=True)
        _open_in_browser(link, Path(scratch))
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # the usual way for it to end
        settings = uvicorn.Config(gate, log_level="error", timeout_graceful_shutdown=1)
        uvicorn.Server(settings).run([listener])
