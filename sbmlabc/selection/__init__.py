"""Choosing among rival models of the same data."""
