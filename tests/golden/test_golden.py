import json

import pytest
from numpy.testing import assert_allclose

from tests.golden.record import CASES, RECORD, results

# These end an iteration or take differences, so rounding shows sooner.
TOLERANCES = {"fit": 1e-8, "search": 1e-8, "errors": 1e-3, "online": 1e-6}


@pytest.mark.parametrize("name", CASES)
def test_results_are_as_recorded(name):
    recorded, found = json.loads(RECORD.read_text())[name], results(name)
    assert found.keys() == recorded.keys()
    for call, expected in recorded.items():
        assert_allclose(found[call], expected, TOLERANCES.get(call, 1e-10), 1e-13, err_msg=call)
