"""The exact posterior and evidence under a noise model, by tempering."""
