"""Both sides on one machine: simulations and the demo."""
