"""Compare new rows with the rows that a model was trained on."""
