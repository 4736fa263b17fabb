"""Compiled training steps for a CPU. Each computes what its stock PyTorch layer does.

Rows come in groups, and each group gets a gradient of its own: the whole batch in plain training,
and one day in private training. So one kernel serves both.
"""
