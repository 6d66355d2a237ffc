"""Parameter sets in, outputs at given times out."""
