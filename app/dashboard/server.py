"""Starting Streamlit, with its defaults changed so that nothing reaches or leaves the machine."""

import os
import sys
from pathlib import Path

from wattshed.app.dashboard.sources import sources_in

SETTINGS = {
    "server.address": "127.0.0.1",
    "browser.serverAddress": "127.0.0.1",
    "browser.gatherUsageStats": "false",
    "server.showEmailPrompt": "false",
    "server.fileWatcherType": "none",
    "client.toolbarMode": "minimal",
    "client.showErrorDetails": "none",
    "global.developmentMode": "false",
}


def serve(folder: Path, port: int | None) -> None:
    sources_in(folder)
    from streamlit import net_util
    from streamlit.web.cli import main

    # Streamlit asks an outside service for this machine's address whenever another site's page
    # tries to connect. No setting stops that.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    settings = SETTINGS | {"server.headless": str(not has_screen)}
    if port:
        settings["server.port"] = str(port)
    options = [f"--{name}={value}" for name, value in settings.items()]
    # Otherwise a web page could read the dashboard by pointing its own name at 127.0.0.1.
    options += [f"--server.allowedHosts={host}" for host in ("127.0.0.1", "localhost")]
    page = Path(__file__).with_name("page.py")
    main(["run", str(page), *options, "--", str(folder.resolve())], prog_name="streamlit")
