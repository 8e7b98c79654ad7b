"""Learn how much each feature counts in the distance of a kernel."""
