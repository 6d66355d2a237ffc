"""Mixtures of normals around particles, for kernels and copulas."""
