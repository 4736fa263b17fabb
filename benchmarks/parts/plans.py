"""Plans whose training is brief, so that what is measured is everything around it."""

from typing import Any

from wattshed.protocol.plan import AnyPlan, plan_from

ABOUT = dict.fromkeys(
    ["title", "responsible", "contact", "purpose", "lawful_basis", "recipients"], "A benchmark"
) | {"retention_days": 1}


def quick_forecast(rounds: int, **sections: Any) -> AnyPlan:
    """The default network, with the secure sum and validation on."""
    steps = {} if "privacy" in sections else {"local_steps": 2}
    training = {"rounds": rounds, "fine_tune_steps": 0} | steps
    usual = {"task": "forecast", "privacy": "none", "about": ABOUT, "training": training}
    return plan_from(usual | sections)
