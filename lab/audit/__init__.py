"""For auditors: attacks on the real training path, what budgets cost, and checks of receipts."""
