"""Turning cells, as people write them, into columns of numbers, dates or categories."""
