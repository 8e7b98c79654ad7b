"""Learn feature weights for a distance kernel."""
