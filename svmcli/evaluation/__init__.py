"""Score a fitted model on rows."""
