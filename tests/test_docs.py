"""The Python examples of the README, the manual and the docstrings run, and print what they say."""

import doctest
import importlib
import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```pycon\n(.*?)^```", re.DOTALL | re.MULTILINE)
# Their licences keep these out of the repository.
UNBUNDLED = {"movement.md": ["elk.csv"], "tagging.md": ["pos_en_train.tsv", "pos_en_test.tsv"]}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if FENCE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples(page, tmp_path, monkeypatch, shared):
    if ">>> import torch" in page.read_text("utf-8"):
        pytest.importorskip("torch")
    for name in UNBUNDLED.get(page.name, ()):
        shutil.copy(shared(f"data/{name}"), tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    source = "\n".join(FENCE.findall(page.read_text("utf-8")))
    examples = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    failures = runner.run(examples).failed
    plt.close("all")
    assert failures == 0


@pytest.mark.parametrize(
    "path",
    [p for p in sorted(ROOT.glob("src/markovia/**/*.py")) if ">>> " in p.read_text("utf-8")],
    ids=lambda p: p.stem,
)
def test_docstrings(path):
    name = ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    results = doctest.testmod(
        importlib.import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert results.attempted
    assert not results.failed
