"""Going on from a posterior when new data come."""
