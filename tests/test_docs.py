"""The Python examples of the README and the manual run, and print what they say."""

import doctest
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
