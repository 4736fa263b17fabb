"""The 10% to 90% band."""

from statistics import NormalDist

LOW, HIGH = 0.1, 0.9
NORMAL_REACH = NormalDist().inv_cdf(HIGH)  # in standard deviations, either way
