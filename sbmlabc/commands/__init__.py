"""What each subcommand of `sbmlabc` does."""
