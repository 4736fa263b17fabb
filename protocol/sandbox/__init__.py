"""Running an analyst's own code with no network, and none of the machine's private files."""
