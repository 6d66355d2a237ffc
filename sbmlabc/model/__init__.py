"""SBML in; one description of the equations out."""
