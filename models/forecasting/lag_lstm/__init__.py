"""The default forecaster: an LSTM over the latest hours, and attention over earlier days.

It learns how to read a building, not one building's habits, so it works in one it has never seen.
"""
