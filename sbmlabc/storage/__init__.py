"""Results and copulas in files, without pickle."""
