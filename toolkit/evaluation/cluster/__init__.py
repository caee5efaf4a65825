"""Answering on the workers of a Dask cluster. `worker` runs there, and the rest in the driver."""
