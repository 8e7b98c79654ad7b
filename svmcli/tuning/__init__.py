"""Propose candidates for a search, and choose the winner."""
