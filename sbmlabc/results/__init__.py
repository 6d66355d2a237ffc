"""What a sampler returns, and its summaries and plots."""
