"""Design matrices, against formulaic's own and against what defines each basis."""

import json
import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, interpolate

import markovia as mk
from markovia.formulas import Design, covariates_in, design

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": RNG.gamma(2, size=300),
        "z": RNG.normal(size=300),
        "h": RNG.choice(["wood", "bog", "field"], 300),
        "g": RNG.choice(["f", "m"], 300),
        "id": RNG.integers(1, 13, 300),
        "hour": np.arange(300) % 24,
    }
)
EVERYTHING = (
    "~ h*g + I(scale(z)**2) + s(x) + s(hour, period=24):g + re(id) + poly(z, 3):x + bs(z, df=5)"
    " + shared(ns(x, 3)) + offset(log(x)) + I(h == 'bog' & z > 0)"
)


def rows(frame=FRAME):
    return mk.Sequences([np.zeros(len(frame))], covariates=[frame])


def at(**columns):
    return rows(pd.DataFrame(columns))


def matrix(formula, frame=FRAME):
    return Design.learn(formula, rows(frame)).matrix(rows(frame))


@pytest.mark.parametrize(
    "formula",
    [
        "~ x + I(x**2) + h",
        "~ 0 + h + g",
        "~ h*g*x",
        "~ h:g",
        "~ h:g - 1",
        "~ x:z + x:h",
        "~ (x + h + g)**2 - x:g",
        "~ h/x",
        "~ C(id) + log(x):g",
        "~ center(x):h + scale(z)",
        "~ poly(x, 3) + bs(z, df=6)",
    ],
)
def test_the_columns_span_what_formulaics_do(formula):
    ours, theirs = matrix(formula), np.asarray(formulaic.model_matrix(formula, FRAME))
    assert ours.shape == theirs.shape
    assert ours.flags.c_contiguous
    assert np.linalg.matrix_rank(ours) == ours.shape[1]
    assert_allclose(ours @ np.linalg.lstsq(ours, theirs)[0], theirs, atol=1e-9)


def test_names_values_offsets_and_shared_columns():
    formula = "~ shared(z + g) + C(h, reference='wood'):x + x + offset(log(x)) + offset(z)"
    found = Design.learn(formula, rows())
    factor = "C(h, reference='wood')"
    assert found.names == ("Intercept", "z", "g[m]", "x", f"{factor}[bog]:x", f"{factor}[field]:x")
    assert found.shared.tolist() == [False, True, True, False, False, False]
    assert found.covariates == ("z", "g", "h", "x")
    x, z, h, g = (FRAME[name] for name in "xzhg")
    expected = np.column_stack([x**0, z, g == "m", x, x * (h == "bog"), x * (h == "field")])
    assert_array_equal(found.matrix(rows()), expected)
    assert_allclose(found.offset(rows()), np.log(x) + z)
    assert Design.learn("~ x", rows()).offset(rows()) is None


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x^2 + 1)", FRAME.x**2 + 1),
        ("I(-x^2)", -(FRAME.x**2)),
        ("I(x > 1 & z < 0 | !(hour %% 2))", (FRAME.x > 1) & (FRAME.z < 0) | (FRAME.hour % 2 == 0)),
        ("sin(2 * pi * hour / 24)", np.sin(2 * np.pi * FRAME.hour / 24)),
        ("ifelse(h != 'bog', pmax(z, 0), 1e-1)", np.where(FRAME.h != "bog", FRAME.z.clip(0), 0.1)),
        ("scale(np.log(x))", (np.log(FRAME.x) - np.log(FRAME.x).mean()) / np.log(FRAME.x).std()),
    ],
)
def test_arithmetic_means_what_it_does_in_r(term, expected):
    assert_allclose(matrix(f"~ {term}")[:, 1], expected, atol=1e-12)


def test_awkward_names():
    names = ["body mass (kg)", "a_b", "a b", "dist.water", "class", "größe", "pi", "_0", "s"]
    frame = pd.DataFrame(RNG.random((20, len(names))), columns=names)
    formula = (
        "~ `body mass (kg)` + log(a_b / `a b`) + dist.water + abs(class):größe + `pi` + _0 + s"
    )
    assert covariates_in(formula) == tuple(names)
    a, b, c, d, e, f, g, h, i = frame.to_numpy().T
    assert_allclose(matrix(formula, frame)[:, 1:].T, [a, np.log(b / c), d, g, h, i, e * f])


def test_a_row_does_not_depend_on_its_block(monkeypatch):
    found = Design.learn(EVERYTHING, rows())
    whole = found.matrix(rows())
    for part in (slice(7, 8), slice(100, 103), slice(None, None, -1)):
        assert_array_equal(found.matrix(rows(FRAME[part])), whole[part])
    monkeypatch.setattr(design, "_BLOCK", 2000)
    assert_array_equal(found.matrix(rows()), whole)


def test_it_survives_json_and_pickling_and_is_immutable():
    found = Design.learn(EVERYTHING, rows())
    loaded = Design.from_dict(json.loads(json.dumps(found.to_dict(), allow_nan=False)))
    for other in (loaded, pickle.loads(pickle.dumps(found))):
        assert other.names == found.names
        assert_array_equal(other.matrix(rows(FRAME[:9])), found.matrix(rows(FRAME[:9])))
        assert_array_equal(other.penalties[0].matrix, found.penalties[0].matrix)
    with pytest.raises(AttributeError, match="immutable"):
        found.formula = "~ 1"


@pytest.mark.parametrize("term", ["s(x, k=6)", "s(x, k=6, period=5)"])
def test_the_penalty_is_the_integral_of_the_squared_curvature(term):
    found = Design.learn(f"~ {term}", rows())
    (penalty,) = found.penalties
    grid = np.linspace(*((0, 5) if "period" in term else (FRAME.x.min(), FRAME.x.max())), 4001)
    bends = np.diff(found.matrix(at(x=grid))[:, penalty.columns], 2, 0)
    integral = integrate.trapezoid(bends[:, :, None] * bends[:, None], axis=0)
    scale = np.trace(penalty.matrix) / np.trace(integral)
    assert_allclose(penalty.matrix, scale * integral, atol=5e-3 * penalty.matrix.max())
    assert penalty.rank == np.linalg.matrix_rank(penalty.matrix) == 4 + ("period" in term)
    assert_allclose(found.matrix(rows())[:, 1:].mean(0), 0, atol=1e-12)


def test_splines_run_straight_on_or_repeat():
    found, knots = Design.learn("~ ns(x, df=4)", rows()), FRAME.x.quantile(np.linspace(0, 1, 5))
    curve = interpolate.make_interp_spline(knots, [1, 3, 2, 5, 4], bc_type="natural")
    coefficients = np.linalg.lstsq(found.matrix(rows()), curve(FRAME.x))[0]
    assert_allclose(found.matrix(rows()) @ coefficients, curve(FRAME.x))
    end = FRAME.x.max()
    assert_allclose(found.matrix(at(x=[end + 50])) @ coefficients, 4 + 50 * curve(end, 1))
    daily = Design.learn("~ s(hour, period=24)", rows()).matrix(at(hour=[1.5, 25.5, -22.5]))
    assert_allclose(daily, daily[[0, 0, 0]], atol=1e-12)


def test_a_new_level_is_refused_but_a_new_group_has_no_effect():
    found = Design.learn("~ h + re(id)", rows())
    new = found.matrix(at(h=["bog", "bog"], id=["3", "99"]))
    assert found.names[new[0, 1:].argmax() + 1] == "re(id)[3]"
    assert new[1].tolist() == [1] + [0] * 14
    with pytest.raises(ValueError, match=r"h has the new level 'ice' at row 1.*'bog', 'field'"):
        found.matrix(at(h=["bog", "ice"], id=[1, 2]))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ w", r"needs the covariate 'w', but the data have \['x'"),
        ("~ log(z)", r"log\(z\) is nan at row \d"),
        ("~ log(h)", "needs numbers for h, which is text"),
        ("~ I(h == 'bogg')", "share no level"),
        ("~ C(h, reference='ice')", "names no level; choose from 'bog'"),
        ("~ s(id, k=20)", "needs 20 distinct values, but id has 12"),
        ("~ s(x, k=1e9)", "whole number from 3 to 100"),
        ("~ s(x, period=0)", "positive number as period"),
        ("~ poly(x, 1e9)", "whole number from 1 to 20"),
        ("~ C(x):C(z):C(hour):C(id)", "columns up to"),
        ("~ typed", "holds numbers as text"),
        ("~ exp(30 * x):exp(700 * sin(z))", "overflows at row"),
    ],
)
def test_what_does_not_suit_the_data(formula, message):
    with pytest.raises(ValueError, match=message):
        matrix(formula, FRAME.assign(typed=FRAME.x.astype(str)))
