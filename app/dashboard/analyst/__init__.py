"""An analyst's pages."""
