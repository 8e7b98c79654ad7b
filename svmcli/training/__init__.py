"""From a dataset and settings to a fitted model and its cross-validated scores."""
