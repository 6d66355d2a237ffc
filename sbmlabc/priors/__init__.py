"""Prior distributions."""
