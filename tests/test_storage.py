"""Models on disk."""

import datetime
import json
import os
from pathlib import Path

import numpy as np
import pytest

import markovia as mk

SAVED = sorted(Path(__file__).parent.glob("saved/*/*.json"))
RNG = np.random.default_rng(0)
MEANS = RNG.normal(size=(2, 2))
MODEL = mk.HMM([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], mk.Poisson([1, 5]))


@pytest.mark.parametrize(
    "emission",
    [
        mk.Categorical(RNG.dirichlet(np.ones(5), 2), ["é", 1, 2.5, ("a", 1), "1"], pseudocount=0.5),
        mk.Categorical([[1, 0], [5e-324, 1]]),
        mk.Gaussian(MEANS[0], variances=[0.1, 0.1], covariance="tied"),
        mk.Gaussian(MEANS, variances=RNG.random(2)),
        mk.Gaussian(MEANS, variances=RNG.random((2, 2))),
        mk.Gaussian(MEANS, covariances=MEANS @ MEANS.T),
        mk.Gaussian(MEANS, covariances=[MEANS @ MEANS.T, np.eye(2)]),
        mk.Poisson(RNG.random((2, 3))),
    ],
)
def test_a_round_trip_is_exact(tmp_path, emission):
    chain = RNG.dirichlet([1, 1]), RNG.dirichlet([1, 1], 2)
    model = mk.HMM(*chain, emission, states=["a", ("b", 2)], columns="x")
    mk.save(model, tmp_path / "model.json")
    loaded = mk.load(str(tmp_path / "model.json"))
    for name in ("initial", "transition", "states", "columns"):
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name))
    np.testing.assert_equal(loaded.emission.to_dict(), emission.to_dict())


def test_every_family_has_a_saved_file():
    assert {path.stem for path in SAVED} >= {kind.__name__ for kind in mk.emissions.BUILT_IN}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_files_from_every_release_still_open(path):
    """Each is named after its family, and the log-likelihood that it gave is kept beside it."""
    record = json.loads(path.with_suffix(".score").read_text())
    covariates = record["covariates"] and [record["covariates"]]
    time = [record["time"]] if "time" in record else None
    data = mk.Sequences([record["rows"]], covariates=covariates, time=time)
    assert mk.load(path).log_likelihood(data) == pytest.approx(record["log_likelihood"], rel=1e-12)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_nothing_in_a_file_is_lost_on_the_way_to_the_next(path, tmp_path):
    mk.save(mk.load(path), again := tmp_path / "model.json")
    assert json.loads(again.read_text()) == json.loads(path.read_text()) | {"version": 2}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "year,count\n1900,13", "not a model file"),
        (lambda text: '{"a":' * 100_000, "damaged"),
        (
            lambda text: text.replace('"version": 2', '"version": 3'),
            "newer format version 3.*upgrade",
        ),
        (lambda text: text.replace('"version": 2, ', ""), "version is None"),
        (lambda text: text.replace('"emission"', '"emitter"'), "lacks 'emission'"),
        (lambda text: text.replace("0.7", "0.9"), "row 0 of transition"),
        (lambda text: text.replace("5.0", "NaN"), r"rates\[1\] is nan"),
        (lambda text: text.replace('"Poisson"', '"os.system"'), "'os.system', which is not known"),
        (lambda text: text.replace('"rates"', '"rate"'), "rate"),
        (
            lambda text: text[:-2] + ', "structure": {"moves": []}}',
            "'moves', which is no parameter",
        ),
        (lambda text: text[:-2] + ', "structure": {"initial": [[2]]}}', "invalid entry"),
        (lambda text: text[:-2] + ', "constants": [[0, "one"]]}', "constants must be real numbers"),
    ],
)
def test_bad_files_are_refused(tmp_path, damage, message):
    mk.save(MODEL, path := tmp_path / "model.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=f"model.json.*{message}"):
        mk.load(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    (path := tmp_path / "model.json").write_text("old")
    dated = mk.HMM([1], [[1]], mk.Poisson([1]), states=[datetime.date(2020, 1, 1)])
    with pytest.raises(ValueError, match="states holds datetime"):
        mk.save(dated, path)

    def full_disk(descriptor):
        assert path.read_text() == "old", "a kill at this moment would lose the old file"
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        mk.save(MODEL, path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model.json", "old")]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_saving_keeps_permissions_and_follows_links(tmp_path):
    (path := tmp_path / "private.json").touch(0o600)
    (link := tmp_path / "link.json").symlink_to(path)
    mk.save(MODEL, link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert mk.load(path).n_states == 2
