"""Expression graphs, and their way to machine code for many lanes."""
