"""Who does the jobs of a run: threads, processes or a Dask cluster."""
