"""Forecasting a building's demand, hour by hour."""
