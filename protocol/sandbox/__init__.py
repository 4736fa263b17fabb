"""Running an analyst's own code where it can reach nothing but what it is handed."""
