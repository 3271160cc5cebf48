"""Stored results: their format, measures and summaries."""
