"""Experiments and distances: parameter sets in, distances from the data out."""
