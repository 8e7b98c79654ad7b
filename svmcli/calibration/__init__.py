"""Probabilities and prediction intervals, learned from out-of-fold decision values."""
