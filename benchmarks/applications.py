"""Mixtures, economics and tagging beside peers: ``python -m benchmarks.applications [folder]``.

The folder holds the real data, and whatever it lacks is skipped.
"""

import csv
import sys
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

import markovia as mk
from benchmarks.timing import best_time, print_table

ITERATIONS = 10
MIXTURES = [  # states, components, columns, covariance, sequences, rows in each
    (3, 2, 1, "diag", 1, 20_000),
    (5, 4, 13, "diag", 200, 100),
    (4, 3, 5, "full", 1, 20_000),
]


def mixture_model(states: int, components: int, columns: int, covariance: str) -> mk.HMM:
    rng, shape = np.random.default_rng(0), (states, components, columns)
    weights, variances = rng.dirichlet([5] * components, states), rng.uniform(0.5, 2, shape)
    matrices = variances[..., None] * np.eye(columns)
    spread = (variances,) if covariance == "diag" else (None, matrices)
    emission = mk.Mixture.gaussian(weights, rng.normal(0, 2, shape), *spread)
    return mk.HMM(np.full(states, 1 / states), 0.9 * np.eye(states) + 0.1 / states, emission)


def learned(model: mk.HMM, data: object, updates: int = ITERATIONS) -> mk.HMM:
    return mk.baum_welch(model, data, max_iter=updates, tol=0).model


def learned_by_hmmlearn(model: mk.HMM, covariance: str, x, lengths, updates: int = ITERATIONS):
    from hmmlearn.hmm import GMMHMM

    class Started(GMMHMM):
        def _init(self, *data):
            """Its own start runs k-means even when it is given every parameter."""
            self.n_features = x.shape[1]
            self._init_covar_priors()
            self._fix_priors_shape()

    mixture = model.emission
    options = {"n_iter": updates, "tol": -np.inf, "implementation": "scaling"}
    peer = Started(*mixture.weights.shape, covariance_type=covariance, **options)
    peer.startprob_, peer.transmat_ = model.initial.copy(), model.transition.copy()
    peer.weights_, peer.means_ = mixture.weights.copy(), mixture.means.copy()
    peer.covars_ = np.array(mixture.variances if covariance == "diag" else mixture.covariances)
    return peer.fit(x, lengths)


def mixtures() -> Iterator[list]:
    for states, components, columns, covariance, sequences, rows in MIXTURES:
        model, lengths = mixture_model(states, components, columns, covariance), [rows] * sequences
        x = model.sample(sequences * rows, rng=1)[0]
        data = mk.Sequences.from_lengths(x, lengths)
        ours = partial(learned, model, data)
        theirs = partial(learned_by_hmmlearn, model, covariance, x, lengths)
        # hmmlearn takes variances about the old means, so the two part ways after one update.
        difference = np.abs(ours(1).emission.means - theirs(1).means_).max()
        assert difference < 1e-6, f"the means are {difference:.1e} away from hmmlearn's"
        times = [1e3 * best_time(call)[0] / ITERATIONS for call in (ours, theirs)]
        name = f"K={states}, M={components}, D={columns}, {covariance}"
        yield [name, *times, times[1] / times[0], f"{difference:.0e}"]


def economics(folder: Path) -> Iterator[list]:
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    def contest(name: str, y: np.ndarray, z: np.ndarray, shared: list[str]) -> list:
        def ours() -> float:
            family = mk.Regression.family(covariates=None if z.size else [], shared=shared)
            data = mk.Sequences([y], covariates=[z] if z.size else None)
            return mk.fit(data, family, 2, pseudocount=0).log_likelihood

        def theirs() -> float:
            switching = "coefficients" not in shared
            model = MarkovRegression(y, 2, exog=z if z.size else None, switching_exog=switching)
            return model.fit(cov_type="none").llf

        (seconds, found), (peer, expected) = best_time(ours), best_time(theirs)
        assert found > expected - 1e-4, f"{name}: {found} is below statsmodels' {expected}"
        return [name, 1e3 * seconds, 1e3 * peer, peer / seconds, f"{found:.5f}", f"{expected:.5f}"]

    if (path := folder / "fedfunds.csv").exists():
        table = np.genfromtxt(path, delimiter=",", names=True)
        y = table["fedfunds"]
        z = np.column_stack([np.roll(y, 1), table["ogap"], table["inf"]])
        for name, first, count in (("level", 0, 0), ("lag", 1, 1), ("Taylor rule", 4, 3)):
            yield contest(f"federal funds, {name}", y[first:], z[first:, :count], ["variance"])
    if (path := folder / "us_gnp.csv").exists():
        y = np.genfromtxt(path, delimiter=",", names=True)["growth"]
        z = np.column_stack([np.roll(y, lag) for lag in range(1, 5)])
        yield contest("US GNP, four lags", y[4:], z[4:], ["coefficients", "variance"])


def read_sentences(path: Path) -> list[list[tuple[str, str]]]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        groups = groupby(rows, lambda row: row["sentence"])
        return [[(row["word"], row["tag"]) for row in group] for _, group in groups]


def tagging(folder: Path) -> Iterator[list]:
    paths = folder / "pos_en_train.tsv", folder / "pos_en_test.tsv"
    if not all(path.exists() for path in paths):
        return
    from nltk.tag.tnt import TnT

    train, test = map(read_sentences, paths)
    known, words = ([[word for word, _ in pairs] for pairs in part] for part in (train, test))
    labels, truth = ([tag for pairs in part for _, tag in pairs] for part in (train, test))
    tagger, peer = mk.fit(mk.Sequences(known), mk.Words, known_states=labels).model, TnT()
    peer.train(train)
    ours = best_time(lambda: tagger.viterbi(mk.Sequences(words)).labels.tolist())
    theirs = best_time(lambda: [tag for sentence in words for _, tag in peer.tag(sentence)])
    right = [f"{np.mean(np.array(tags) == truth):.1%}" for _, tags in (ours, theirs)]
    yield [len(truth), 1e3 * ours[0], 1e3 * theirs[0], theirs[0] / ours[0], *right]


def main(folder: str | Path = Path(__file__).parents[2] / "shared" / "data") -> None:
    ours = "markovia, ms"
    header = ["model", ours, "hmmlearn, ms", "ratio", "difference"]
    print_table("A Baum-Welch iteration with Gaussian mixtures", header, mixtures())
    header = ["fit", ours, "statsmodels, ms", "ratio", "log L", "its log L"]
    print_table("Switching regressions", header, economics(Path(folder)))
    header = ["words", ours, "TnT, ms", "ratio", "right", "TnT right"]
    print_table("Tagging, from strings to strings", header, tagging(Path(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:])
