"""From a new interpreter to a fitted and decoded series: ``python -m benchmarks.startup``."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import best_time, print_table

DATA = str(Path(__file__).parents[1] / "examples" / "earthquakes.csv")
READ = f"import numpy as np; x = np.loadtxt({DATA!r}, int, delimiter=',', skiprows=1)[:, 1:]\n"
OURS = "import markovia as mk; mk.fit(x, mk.Poisson, 3).model.viterbi(x)"
THEIRS = "from hmmlearn import hmm; hmm.PoissonHMM(3, n_iter=1000, random_state=0).fit(x).decode(x)"
COMMANDS = {
    "import only": ["-c", "import markovia"],
    "script": ["-c", READ + OURS],
    "markovia fit": ["-m", "markovia", "fit", DATA, "--observed", "count:poisson", "--states", "3"],
}


def python(arguments: list[str], **variables: str) -> None:
    environment = os.environ | variables
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)


def rows() -> Iterator[list]:
    peer = best_time(partial(python, ["-c", READ + THEIRS]), 3)[0]
    yield ["the script with hmmlearn", "", peer, 1.0]
    for name, arguments in COMMANDS.items():
        with TemporaryDirectory() as cache:
            run, start = partial(python, arguments, NUMBA_CACHE_DIR=cache), time.perf_counter()
            run()
            cold, warm = time.perf_counter() - start, best_time(run, 3)[0]
        yield [name, "empty", cold, cold / peer]
        yield [name, "warm", warm, warm / peer]


def main() -> None:
    title = "Import, fit three states to the earthquake counts, and decode"
    print_table(title, ["run", "kernel cache", "seconds", "times hmmlearn's"], rows())


if __name__ == "__main__":
    main()
