"""One model through every door, on few rows and on many: ``python -m benchmarks.interfaces``."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

import markovia as mk
from benchmarks.startup import python
from benchmarks.timing import best_time, print_table
from benchmarks.workloads import Workload
from markovia import estimators

SIZES = (100, 10_000, 1_000_000)
LONG, SHORT = 500_000, 1500  # rows, for the table of ratios


def calls(rows: int, folder: Path) -> dict[str, Callable]:
    work = Workload("", "diagonal", 3, 1, 1, rows)
    model, x = work.model, work.x
    listed, frames = x[:, 0].tolist(), [library.DataFrame({"x": x[:, 0]}) for library in (pd, pl)]
    estimator = estimators.GaussianHMM(3)
    estimator.startprob_, estimator.transmat_ = model.initial, model.transition
    estimator.means_, estimator.covars_ = model.emission.means, model.emission.variances
    mk.save(model, folder / "model.json")
    frames[1].write_csv(folder / "x.csv")
    command = ["-m", "markovia", "decode", str(folder / "model.json"), str(folder / "x.csv")]
    return {
        "smooth, an array": lambda: model.smooth(x),
        "smooth, a list": lambda: model.smooth(listed),
        "smooth, pandas": lambda: model.smooth(frames[0]),
        "smooth, Polars": lambda: model.smooth(frames[1]),
        "an estimator's predict_proba": lambda: estimator.predict_proba(x),
        "markovia decode": lambda: python(command),
        "OnlineFilter with a lag of 5": lambda: mk.OnlineFilter(model, lag=5).extend(x),
        "forecast": lambda: model.forecast(x, 10).mean,
        "sample_paths, 5": lambda: model.sample_paths(x, 5, rng=0),
        "best_paths, 5": lambda: model.best_paths(x, 5),
        "residuals": lambda: model.residuals(x),
        "fit": lambda: mk.fit(x, mk.Gaussian, 3),
        "standard_errors": lambda: mk.baum_welch(model, x, max_iter=1).standard_errors(),
    }


def rows() -> Iterator[list]:
    columns = []
    for size in SIZES:
        with TemporaryDirectory() as folder:
            timed = calls(size, Path(folder)).items()
            columns.append({name: 1e3 * best_time(call, 0.3)[0] for name, call in timed})
    for name in columns[0]:
        yield [name, *(column[name] for column in columns)]


def ratios(rows: int = LONG) -> dict[str, float]:
    """What calls cost in smoothings of the same rows. The fit has fewer rows of its own."""
    work = Workload("", "diagonal", 3, 1, 1, rows)
    model, x, few = work.model, work.x, work.x[:SHORT]
    fit = mk.baum_welch(model, x, max_iter=5, tol=0)

    def cost(call: Callable, data: np.ndarray = x) -> float:
        return best_time(call)[0] / best_time(lambda: model.smooth(data), 0.3)[0]

    return {
        "one sampled path": cost(lambda: model.sample_paths(x, 1, rng=0)),
        "residuals": cost(lambda: model.residuals(x)),
        "filter with lag 5": cost(lambda: mk.OnlineFilter(model, lag=5).extend(x)),
        # A fit keeps its errors, but a copy of it does not have them.
        "standard errors": cost(lambda: dataclasses.replace(fit).standard_errors()),
        "online learner": cost(lambda: mk.OnlineLearner(model).extend(x)),
        f"fit on {SHORT:,} rows, in its own": cost(lambda: mk.fit(few, mk.Gaussian, 3), few),
    }


def main() -> None:
    found = ratios()
    print_table(f"In smoothings of the same {LONG:,} rows", list(found), [list(found.values())])
    header = ["call", *(f"{size:,} rows" for size in SIZES)]
    print_table("Milliseconds, with three Gaussian states", header, rows())


if __name__ == "__main__":
    main()
