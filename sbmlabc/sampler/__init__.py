"""Samplers. They know an objective and a prior, and nothing of SBML."""
