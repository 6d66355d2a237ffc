"""PEtab problems, as the same model, experiments and prior as any other."""
