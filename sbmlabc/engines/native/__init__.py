"""The compiled batch engine."""
