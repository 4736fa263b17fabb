"""PySyft over our relay, with its unsafe defaults closed. No other package imports Syft."""

import os

# Or Syft reads every installed package's metadata to find itself, for a script that never runs.
os.environ.setdefault("SYFT_INSTALL_SOURCE", "syft")
