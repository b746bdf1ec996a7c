"""Running work items with checkpoints, on threads or Dask. Knows no model and no equation."""
