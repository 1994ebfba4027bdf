"""Force the engine to cut small data as it would cut large data."""

from contextlib import contextmanager

import pytest

from markovia.engine import plan, runner


@contextmanager
def geometry(overlap=None, threads=1):
    """Stretches as short as this `overlap` allows, each block a task of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARKOVIA_THREADS", str(threads))
        if overlap is not None:
            patch.setattr(plan, "CACHE_BYTES", 0)
            patch.setattr(plan, "_SPAN_PER_OVERLAP", 1)
            patch.setattr(plan, "_GRAIN", 1)
            patch.setattr(runner, "for_one_sequence", plan.for_one_sequence.__wrapped__)
            patch.setattr(runner, "USUAL_OVERLAP", overlap)
            patch.setattr(runner, "_PROBE_ABOVE", 10**9)
        yield
