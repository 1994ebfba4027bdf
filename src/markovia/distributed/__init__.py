"""Data on a Dask cluster. The rows stay on the workers, and parameters and statistics travel."""

try:
    import dask  # noqa: F401
except ImportError as error:
    remedy = "install it with: pip install 'dask[dataframe,distributed]'"
    raise ImportError(f"markovia.distributed needs Dask; {remedy}") from error

from markovia.distributed.partitioned import from_dask

__all__ = ["from_dask"]
