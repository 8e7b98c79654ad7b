"""A fitted model: its parts, its file, and predicting and evaluating with it."""
