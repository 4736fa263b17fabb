"""What both sides agree on: the plan, messages, the relay and the Syft client."""
