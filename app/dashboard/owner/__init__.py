"""An owner's pages."""
