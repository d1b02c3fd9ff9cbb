"""A job's dates and tiles: in this process, or over Dask into a store that can be resumed."""
