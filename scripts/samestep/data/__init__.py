"""Finds and reads data sets and texts, and identifies them by their content."""
