"""Force the engine to cut small data as it would cut large data."""

from contextlib import contextmanager

import pytest

from markovia.engine import plan, planner
from markovia.problems import direct


@contextmanager
def geometry(overlap=None, threads=1, leads=False):
    """Stretches as short as this `overlap` allows, each block a task of its own.

    Stretches are taken in order wherever that is possible if it `leads`, and otherwise never.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARKOVIA_THREADS", str(threads))
        if overlap is not None:
            patch.setattr(plan, "CACHE_BYTES", 0)
            patch.setattr(plan, "_SPAN_PER_OVERLAP", 1)
            patch.setattr(plan, "_GRAIN", 1)
            patch.setattr(planner, "_remembered", planner._remembered.__wrapped__)
            patch.setattr(plan, "_ROWS_PER_OVERLAP", 10**9 if leads else 0)
            patch.setattr(direct, "_MOST_ENTRIES", 0)
            patch.setattr(planner, "USUAL_PATIENCE", overlap)
            patch.setattr(planner, "_PROBE_ABOVE", 10**9)
        yield
