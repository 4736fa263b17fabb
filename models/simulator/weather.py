"""Made-up temperature and sunshine."""

import numpy as np
from numpy.random import Generator

from wattshed.models.forecasting.history import DAY
from wattshed.models.simulator.chance import drift, log_uniform, smeared
from wattshed.protocol.tensors import Array


def simulate_weather(rng: Generator, days: int, first_day_of_year: float) -> Array:
    """Outdoor temperature by hour."""
    time = first_day_of_year + np.arange(days * DAY) / DAY
    season = rng.uniform(7, 16) - rng.uniform(6, 12) * np.cos(2 * np.pi * (time - 15) / 365)
    fronts = 3.5 * smeared(drift(rng, days * DAY, 90), [1 / 12] * 12)
    return np.asarray(season + fronts - rng.uniform(2, 5) * np.cos(2 * np.pi * (time - 0.15)))


def sunshine(rng: Generator, days: int, first_day_of_year: float) -> Array:
    """By minute, the share of their rating that a roof's panels give."""
    minutes = days * DAY * 60
    time = np.arange(minutes) / (DAY * 60)
    latitude = np.radians(rng.uniform(25, 58))
    tilt = np.radians(-23.4) * np.cos(2 * np.pi * (first_day_of_year + time + 10) / 365)
    turn = 2 * np.pi * (time - rng.uniform(0.48, 0.56))
    height = np.sin(latitude) * np.sin(tilt) + np.cos(latitude) * np.cos(tilt) * np.cos(turn)
    facing = np.maximum(np.cos(turn - rng.normal(0, 0.35)), 0.15)
    clear = np.maximum(height, 0) ** 0.7 * facing**0.6
    cover = 2.5 * drift(rng, minutes, 900) + rng.uniform(-1, 3)
    passing = rng.uniform(0.5, 2.5) * drift(rng, minutes, log_uniform(rng, 4, 40))
    through = 0.12 + 0.88 / (1 + np.exp(-1.5 * (cover + passing)))
    return np.asarray(np.minimum(clear * through, rng.uniform(0.7, 1)))
