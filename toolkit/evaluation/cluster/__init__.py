"""Answering on the workers of a Dask cluster. Only `worker` and `plugins` run there."""
