"""Simulations around a fit: synthetic data, predictions, calibration, and the fitted model."""
