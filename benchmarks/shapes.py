"""Awkward models and data beside the peers: ``python -m benchmarks.shapes``."""

from collections.abc import Iterator
from dataclasses import astuple
from functools import cached_property, partial

import numpy as np
import pandas as pd
import polars as pl

import markovia as mk
from benchmarks.peers import PEERS, hmmlearn
from benchmarks.speed import compare
from benchmarks.timing import best_time, print_table
from benchmarks.workloads import CALLS, Workload


class Sparse(Workload):
    """A ring: a state stays, or moves to one of its two neighbours."""

    @cached_property
    def model(self) -> mk.HMM:
        dense, same = super().model, np.eye(self.states)
        neighbours = (np.roll(same, 1, 1) + np.roll(same, -1, 1)) / 2
        transition = self.stay * same + (1 - self.stay) * neighbours
        return mk.HMM(dense.initial, transition, dense.emission)


class Converged(Workload):
    """A dense model fitted to a ring's data, so that most of its moves have all but vanished."""

    @cached_property
    def x(self) -> np.ndarray:
        return Sparse(*astuple(self)).x

    @cached_property
    def model(self) -> mk.HMM:
        return mk.baum_welch(super().model, self.data(), max_iter=300, tol=0).model


class Unforgetting(Workload):
    """Two halves that take turns and emit alike, so that no data can tell the phase."""

    @cached_property
    def model(self) -> mk.HMM:
        half = Workload("", "categorical", self.states // 2, self.width, 1, 1).model
        emission = mk.Categorical(np.tile(half.emission.probabilities, (2, 1)))
        transition = np.kron([[0, 1], [1, 0]], half.transition)
        return mk.HMM(np.kron([0.7, 0.3], half.initial), transition, emission)


class Ragged(Workload):
    """Most sequences are short, and a few are a hundred times as long."""

    @cached_property
    def lengths(self) -> np.ndarray:
        shares = np.random.default_rng(2).lognormal(0, 1.5, self.sequences)
        spare = self.sequences * (self.length - 1)
        return 1 + np.random.default_rng(3).multinomial(spare, shares / shares.sum())


class Gappy(Workload):
    """A tenth of the entries are missing."""

    @cached_property
    def x(self) -> np.ndarray:
        whole = super().x
        return np.where(np.random.default_rng(2).random(whole.shape) < 0.1, np.nan, whole)


class InPandas(Workload):
    """A long table with a column that tells the sequences apart."""

    library = pd

    @cached_property
    def frame(self):
        columns = {f"x{i}": column for i, column in enumerate(np.c_[self.x].T)}
        keys = np.repeat(np.arange(self.sequences), self.lengths)
        return self.library.DataFrame(columns | {"key": keys})

    def data(self):
        return mk.Sequences.from_frame(self.frame, list(self.frame.columns)[:-1], by="key")


class InPolars(InPandas):
    library = pl


LEFT_TO_RIGHT = [
    Workload("words", "diagonal", 8, 13, 100, 100, left_to_right=True),
    Workload("wear", "diagonal", 10, 1, 1, 20_000, stay=0.999, left_to_right=True),
    Workload("profile", "categorical", 30, 20, 10, 600, stay=0.95, left_to_right=True),
]
TINY = [
    Workload("10 symbols", "categorical", 2, 3, 1, 10, stay=0.5),
    Workload("100 symbols", "categorical", 3, 4, 1, 100, stay=0.5),
    Workload("100 numbers", "diagonal", 2, 1, 1, 100, stay=0.5),
]
UNUSUAL = [
    Workload("short, 100 states", "categorical", 100, 8, 1, 200, stay=0.5),
    Workload("1,000 states", "categorical", 1000, 8, 1, 100, stay=0.5),
    Workload("100 features", "diagonal", 4, 100, 1, 10_000),
]
CROWD = [Workload("a million sequences", "categorical", 3, 4, 1_000_000, 4)]
UNEVEN = [  # dynamax floors probabilities and needs equal lengths, so these meet hmmlearn alone
    Unforgetting("never forgets", "categorical", 4, 4, 1, 200_000),
    Converged("converged", "diagonal", 8, 4, 1, 30_000),
    Sparse("sparse, 100 states", "categorical", 100, 8, 10, 300),
    Ragged("ragged", "diagonal", 4, 1, 500, 100),
]
PLAIN = [
    Workload("one column", "diagonal", 4, 1, 2_000, 100),
    Workload("full, 5 columns", "full", 4, 5, 500, 100),
    Workload("symbols", "categorical", 4, 4, 2_000, 100),
]


def overheads(scale: float) -> Iterator[list]:
    for plain in PLAIN:
        kinds = {"arrays": Workload, "gaps": Gappy, "pandas": InPandas, "Polars": InPolars}
        calls = {name: kind(*astuple(plain.scaled(scale))).calls() for name, kind in kinds.items()}
        times = {name: [best_time(f, 0.1)[0] for f in calls[name].values()] for name in kinds}
        for name in list(kinds)[1:]:
            yield [plain.name, name, *np.divide(times[name], times["arrays"])]


def main(scale: float = 1) -> None:
    def run(title: str, workloads: list[Workload], peers: dict) -> None:
        compare(title, [work.scaled(scale) for work in workloads], peers, budget=0.1)

    log_mode = {"hmmlearn, log": partial(hmmlearn, implementation="log")}
    run("Left-to-right models that underflow", LEFT_TO_RIGHT, log_mode)
    compare("10 to 100 rows", TINY, budget=0.1)
    compare("10 to 100 rows, beside hmmlearn", TINY, {"hmmlearn": hmmlearn}, budget=0.1)
    run("Many states or features", UNUSUAL, PEERS)
    # The other peers step through the sequences in Python, which takes minutes.
    run("Many sequences", CROWD, {"dynamax": PEERS["dynamax"]})
    run("Awkward chains and lengths", UNEVEN, {"hmmlearn": hmmlearn})
    title = "Gaps and data frames, which no peer takes: time as a multiple of whole arrays'"
    print_table(title, ["model", "data", *CALLS], overheads(scale))


if __name__ == "__main__":
    main()
