"""Starting Streamlit, with its defaults changed so that nothing reaches or leaves the machine."""

import logging
import os
import socket
import sys
from ipaddress import IPv4Address
from pathlib import Path

from wattshed.app.dashboard.sources import sources_in
from wattshed.protocol.errors import InputError

LOOPBACK = "127.0.0.1"
SETTINGS = {
    "browser.gatherUsageStats": "false",
    "server.showEmailPrompt": "false",
    "server.fileWatcherType": "none",
    "client.toolbarMode": "minimal",
    "client.showErrorDetails": "none",
    "global.developmentMode": "false",
}

log = logging.getLogger(__name__)


def _own_address(host: str) -> IPv4Address:
    try:
        address = IPv4Address(LOOPBACK if host == "localhost" else host)
        with socket.socket() as probe:
            probe.bind((str(address), 0))
    except (ValueError, OSError):
        raise InputError(
            f"Cannot listen on {host!r}. Give --host an IPv4 address of this machine, or 0.0.0.0."
        ) from None
    return address


def serve(folder: Path, port: int | None, host: str = LOOPBACK) -> None:
    sources_in(folder)
    address = _own_address(host)
    if not address.is_loopback:
        log.warning("The dashboard has no login: whoever can reach it on %s can use it.", address)
    browsed = LOOPBACK if address.is_unspecified else str(address)
    from streamlit import net_util
    from streamlit.web.cli import main

    # Streamlit asks an outside service for this machine's address whenever another site's page
    # tries to connect. No setting stops that.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    settings = SETTINGS | {
        "server.address": str(address),
        "browser.serverAddress": browsed,
        "server.headless": str(not has_screen),
    }
    if port:
        settings["server.port"] = str(port)
    options = [f"--{name}={value}" for name, value in settings.items()]
    # Otherwise a web page could read the dashboard by pointing its own name at 127.0.0.1.
    options += [f"--server.allowedHosts={name}" for name in (browsed, "localhost")]
    page = Path(__file__).with_name("page.py")
    main(["run", str(page), *options, "--", str(folder.resolve())], prog_name="streamlit")
