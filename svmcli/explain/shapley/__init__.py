"""Shapley values of a model's input columns."""
