"""Force the engine to cut small data as it would cut large data."""

from contextlib import contextmanager

import pytest

from markovia.datasets import small
from markovia.engine import plan, planner


@contextmanager
def geometry(warmup=None, threads=1, sequential=False):
    """Chunks as short as this `warmup` allows, each batch a task of its own.

    Chunks are taken in order wherever that is possible if `sequential`, and otherwise never.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARKOVIA_THREADS", str(threads))
        if warmup is not None:
            patch.setattr(plan, "CACHE_BYTES", 0)
            patch.setattr(plan, "_SPAN_PER_WARMUP_ROW", 1)
            patch.setattr(plan, "_GRAIN", 1)
            patch.setattr(planner, "_remembered", planner._remembered.__wrapped__)
            patch.setattr(plan, "_ROWS_PER_WARMUP_ROW", 10**9 if sequential else 1e-9)
            patch.setattr(small, "_MOST_ENTRIES", 0)
            patch.setattr(planner, "USUAL_MIXING_LENGTH", warmup)
            patch.setattr(planner, "_PROBE_ABOVE", 10**9)
        yield
