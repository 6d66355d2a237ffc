"""Pictures, as matplotlib figures. They honour weights and logarithmic scales."""
