"""Speed beside the peers, measured side by side. Run `python -m benchmarks [SUITE ...]`."""
