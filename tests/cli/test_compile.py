"""`markovia compile` has an example of every family. The cache itself is tested elsewhere."""

import pytest

import markovia as mk
from markovia.cli.compile import _examples, _use_richer_models
from markovia.cli.families import EVERY_CHOICE

SEVERAL_FORMS = {
    "student-t": {"studentt", "multivariatet"},
    "multivariate-regression": {"regression", "vectorregression"},
    "vector-autoregressive": {"autoregressive", "vectorautoregressive"},
}


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
@pytest.mark.parametrize("choice", EVERY_CHOICE, ids=str)
def test_each_family_can_be_fitted_to_its_examples(choice):
    states = 2 if choice.name == "observed" else 1
    fits = [mk.fit(data, family, states) for family, data in _examples(choice, 60)]
    kinds = {type(fit.model.emission).__name__.lower() for fit in fits}
    assert kinds == SEVERAL_FORMS.get(choice.name, {choice.name.replace("-", "")})


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
def test_the_richer_models_reach_their_kernels(monkeypatch):
    fitted, fit = [], mk.fit
    monkeypatch.setattr(mk, "fit", lambda *a, **k: fitted.append(fit(*a, **k)) or fitted[-1])
    _use_richer_models()
    kinds = {type(each.model.transition) for each in fitted}
    assert kinds == {mk.SemiMarkov, mk.ContinuousTransition}


def test_a_cache_that_cannot_be_filled(run, monkeypatch):
    monkeypatch.setattr("markovia.engine.primitives.cache._is_writable", lambda locator: False)
    assert "set NUMBA_CACHE_DIR" in run("compile", status=1).err
