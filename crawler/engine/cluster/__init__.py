"""The pipeline's engine on the workers of a Dask cluster. docs/cluster.md has the set-up."""
