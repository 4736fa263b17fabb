"""Training and scoring one clipped day at a time, with Gaussian noise. It knows neither task."""
