"""From a dataset and settings to fitted models, on all rows or fold by fold."""
