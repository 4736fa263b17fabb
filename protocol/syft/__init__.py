"""PySyft over our relay, with its unsafe defaults closed. No other package imports Syft."""
