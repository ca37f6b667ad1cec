"""Running tasks on threads, in worker processes and on a Dask cluster."""
