"""A formula is data: whatever it says, nothing is run, and it is refused quickly and clearly."""

import builtins
import json
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import markovia as mk
from markovia.formulas import Design, covariates_in

DATA = mk.Sequences([np.zeros(40)], covariates=[{"x": np.linspace(1, 2, 40), "h": ["a", "b"] * 20}])
WRITE = "open('written', 'w')"
CODE = [
    f"~ {WRITE}",
    f"~ I({WRITE})",
    f"~ {{{WRITE}}}",
    f"~ s(x, k={WRITE})",
    f"~ C(h, reference={WRITE})",
    f'~ eval("{WRITE}")',
    f'~ I(f"{{{WRITE}}}")',
    "~ I(`open`('written', 'w'))",
    "~ I((open)('written', 'w'))",
    "~ __import__('pathlib').Path('written').touch()",
    "~ np.save('written', x)",
    "~ x.tofile('written')",
    "~ I(x).__class__",
    "~ I(x)(x)",
    "~ I(x[0])",
    "~ I([y for y in x])",
    "~ I((lambda: x)())",
    "~ I(y := x)",
    "~ log(x, out=x)",
    "~ log(*x)",
    "~ s(**x)",
    "~ x; import os",
    "~ x\x00",
    "~ Add(x, x)",
]
SUM = " + ".join(f"x{n}" for n in range(300))
HUGE = [
    "~ (x + h)**999999999999",
    "~ (x + h)**9**9**9",
    f"~ ({SUM})**8",
    f"~ ({SUM}):({SUM}):({SUM})",
    "~ " + "*".join(f"x{n}" for n in range(60)),
    "~ " + "(" * 200 + "x + h" + ")**8" * 200 + "**8",
    "~ " + "log(" * 1500 + "x" + ")" * 1500,
    "~ I(" + "-" * 9000 + "x)",
    "~ I(" + "+".join("x" * 4000) + ")",
    "~ I(" + "&".join("x" * 4000) + ")",
    "~ I(x + " + "9" * 9000 + ")",
    "~ x" + " + x" * 10**6,
]


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Loads a model whose file has been edited, in a folder that must stay otherwise empty."""
    monkeypatch.chdir(tmp_path)
    family = mk.LogitTransition.family("~ s(x) + h + scale(x):h + poly(x, 2):h + bs(x):h")
    path = tmp_path / "model.json"
    mk.save(mk.HMM([1, 0], family.start(DATA, 2), mk.Poisson([1, 2])), path)
    document = json.loads(path.read_text())

    def load(*keys, value):
        entry = document["transition"]["logit"]
        for key in keys[:-1]:
            entry = entry[key]
        entry[keys[-1]] = value
        path.write_text(json.dumps(document))
        return mk.load(path)

    yield load
    assert [file.name for file in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.parametrize("formula", CODE + HUGE, ids=lambda formula: ascii(formula[:30]))
def test_hostile_formulas_are_refused_as_arguments_and_in_files(formula, saved):
    began = time.process_time()
    with pytest.raises(ValueError, match="the formula"):
        mk.LogitTransition.family(formula)
    with pytest.raises(ValueError, match="cannot be loaded: the formula"):
        saved("design", "formula", value=formula)
    assert time.process_time() - began < 5


def test_towers_of_powers_are_taken_in_floating_point():
    with pytest.raises(ValueError, match="is inf at row 0"):
        Design.learn("~ I(9**9**9**9**9 * x)", DATA)


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (["design"], "~ x"),
        (["design"], None),
        (["design", "formula"], ["~ x"]),
        (["design", "formula"], "~ x"),
        (["design", "factors"], []),
        (["design", "factors", "h"], {"levels": ["a", "a"]}),
        (["design", "factors", "h"], {"levels": [{"py": WRITE}]}),
        (["design", "factors", "h"], {"levels": [*map(str, range(10**5))]}),
        (["design", "factors", "h"], {}),
        (["design", "factors", "s(x)", "knots"], [*range(10**5)]),
        (["design", "factors", "s(x)", "knots"], [3, 2, 1]),
        (["design", "factors", "s(x)", "knots"], WRITE),
        (["design", "factors", "s(x)", "means"], [0]),
        (["design", "factors", "bs(x)", "knots"], [[1, 2]]),
        (["design", "factors", "poly(x, 2)", "recurrence"], [1]),
        (["design", "standards", "scale(x)"], [1, 2, 3]),
        (["smoothness"], {"s(x)": -1}),
        (["smoothness"], {"s(y)": 1}),
        (["shared"], [1]),
    ],
)
def test_damaged_files_are_refused(saved, keys, value):
    with pytest.raises(ValueError, match="cannot be loaded"):
        saved(*keys, value=value)


def test_nothing_is_evaluated_as_python(monkeypatch):
    Design.learn("~ s(x)", DATA)  # the imports are done
    for name in ("eval", "exec"):
        monkeypatch.setattr(builtins, name, lambda *_: pytest.fail("something was run"))
    design = Design.learn("~ h * log(x + 7) + s(x, k=4) + offset(x)", DATA)
    assert Design.from_dict(design.to_dict()).matrix(DATA).shape == (40, 7)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x", "no left-hand side"),
        ("~ x + (1 | h)", r"write re\(group\)"),
        ("~ x^2", r"write I\(x\*\*2\)"),
        ("~ x +", "not well formed"),
        ("~ 0", "no term with a coefficient"),
        ("~ x:offset(x)", "a term of its own"),
        ("~ s(x):re(h)", "only one s"),
        ("~ s(x, bs='cc')", r"write s\(x, k=..., period=...\)"),
        ("~ s(x, h)", "give k as a plain number"),
        ("~ log(s(x))", "cannot stand inside"),
        ("~ log(x, 2)", "log takes 1 argument"),
        ("~ .", "backticks"),
    ],
)
def test_slips_get_a_remedy(formula, message):
    with pytest.raises(ValueError, match=message):
        covariates_in(formula)


PIECES = "x h 0 1 2 .5 'a' + - * / : ^ ( ) , %in% == & ! I( s( C( re( shared( offset( log( k= `"


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=9))
def test_any_text_gives_a_matrix_or_a_value_error(pieces):
    text = "~ " + " ".join(pieces)
    try:
        design = Design.learn(text + ")" * (text.count("(") - text.count(")")), DATA)
    except ValueError:
        return
    assert design.matrix(DATA).shape == (40, len(design.names))
