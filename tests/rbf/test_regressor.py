import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

from markovia import rbf
from tests.rbf.reference import plant

checks = pytest.importorskip("sklearn.utils.estimator_checks")


@checks.parametrize_with_checks([rbf.RBFRegressor(max_nodes=4)])
def test_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_passes_its_options_on():
    x, y = plant()
    options = {"max_nodes": 3, "widths": [1, 2], "ridge": 0.1, "pool_size": 20}
    regressor = rbf.RBFRegressor(random_state=5, **options).fit(x, y)
    assert_array_equal(regressor.predict(x), rbf.fit(x, y, bias=True, rng=5, **options).predict(x))


def test_only_the_regressor_needs_scikit_learn():
    script = (
        "import sys; sys.modules['sklearn'] = None; from markovia import rbf; "
        "print(rbf.fit([0], [1]).n_nodes); rbf.RBFRegressor"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "1"
    assert "pip install scikit-learn" in result.stderr
