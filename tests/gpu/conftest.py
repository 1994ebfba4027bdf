"""With MARKOVIA_TEST_ON_HOST=1, the tests for a card run on the stand-in of `ptx`."""

import os
from contextlib import ExitStack

_STAND_IN = ExitStack()  # it must be in place when the tests are collected
if os.environ.get("MARKOVIA_TEST_ON_HOST") == "1":
    from tests.gpu.ptx import without_a_card

    _STAND_IN.enter_context(without_a_card())
