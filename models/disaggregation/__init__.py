"""Splitting a home's load into appliances."""
