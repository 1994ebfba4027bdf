"""What the engine's kernels are handed. K is the number of states and S of chunks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from markovia.engine.primitives.tiles import Tile
from markovia.engine.primitives.uncounted import inner

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Layers = tuple[tuple[tuple[Any, ...], int], ...]  # at each depth, the kernels and their most states
Extent = tuple[int, int]  # a first row, and the row after the last

NO_TABLE, NO_PATH = np.empty((0, 0)), np.empty(0, np.int64)

FORWARD, BACKWARD = 0, 1

# A block's `ends` have a row for each direction, with the cut where each lane enters or else -1.
NO_BOUNDARIES = 2  # a further row, which sets every lane to guess
INNER_BOUNDARIES = 3  # and one for the exits that lead into another lane of the block
END_ROWS = 4

OUT_OF_SUPPORT = -1  # in place of a number of failures, for a value that is not in the support
IN_ORDER = -1  # in place of an warmup, for chunks that follow on from each other

# Jobs, ordered by the directions that they travel in.
WARM_UP, SCORE, FILTER, LOG_ALPHA = range(4)  # forward
SMOOTH, PAIRWISE, EXPECT, DECODE = range(4, 8)  # both
LOG_BETA, LOOK_BACK = range(8, 10)  # backward

# What `Tiles.scales` holds. It is indexed [kind, step], since few of the kinds are read often.
BREAK = 0  # one where the step's row starts a sequence or lies outside the data
SHIFT = 1  # the logarithm taken out of the densities
BASE = 2  # log(true prediction / stored prediction)
LEVEL, MANTISSA = 3, 4  # the true total of the joint probabilities is MANTISSA · exp(LEVEL)
FIRST_ROW, LENGTH = 5, 6  # of each lane; kept at step 0 only
SPARE = 7  # and the kind after it
SCALE_ROWS = 9
NO_DENSITY = -1e308  # the shift of a row that no state emits

# Rows of `Results.counts` that follow the K rows of expected moves.
STARTS, WEIGHTS = -4, -3  # the expected number of sequences that start, and of rows, in each state
PEAKS = -2  # the exponent of each state's largest posterior, on the extended semiring
UNDERFLOW_BOUND = -1  # in column 0, a bound on the weight that a state may have lost to underflow
COUNT_ROWS = 4


def directions(job: int) -> tuple[int, int]:
    """The first and the last direction that a job travels in."""
    return BACKWARD if job >= LOG_BETA else FORWARD, BACKWARD if job >= SMOOTH else FORWARD


compiled_directions = inner(directions)


class Rows(NamedTuple):
    """All sequences as one stream of rows."""

    raw: NDArray[np.uint8]  # the bytes of a C-ordered (rows, columns) array
    dtype: int  # an index into `support.DTYPES`
    columns: int
    known: int  # the column that holds the state where it is known, or -1
    bounds: Integers  # each sequence's first row, then the number of rows
    support: tuple[float, float, bool]  # that visits check the values against, if it is finite


class Boundaries(NamedTuple):
    """Where the stream is divided into chunks, each the work of one lane."""

    rows: Integers  # (S + 1,) each chunk's first row, then the number of rows
    inside: NDArray[np.bool_]  # (S + 1,) whether the cut falls within a sequence
    span: int  # the longest chunk; one that ends within a sequence has just this length


class Emitter(NamedTuple):
    """A family's tile kernels, as addresses, and their parameters."""

    densities: int
    statistics: int
    parameters: Floats  # two-dimensional and read-only
    is_log: bool  # whether `densities` gives logarithms


class BoundaryMessages(NamedTuple):
    """Predictions for the rows at the boundaries, shaped (direction, S + 1, K + 1, part).

    Each vector totals one. Its last entry is its gain: the log of what was divided out of it.
    """

    assumed: Floats  # what the chunk that leaves the cut started from
    found: Floats  # what the chunk that reaches the cut arrived at


class Results(NamedTuple):
    """Where a job writes. Arrays that it has no use for are empty."""

    scores: Floats  # (sequences,) leaving out what lies before a sequence's last cut
    impossible_rows: Integers  # (S,) each chunk's first impossible row, or the number of rows
    table: Floats  # (rows, K), or (rows - sequences, K · K)
    path: Integers  # (rows,)
    counts: Floats  # (K + COUNT_ROWS, K)
    sums: Floats  # the emission's statistics, with as many rows as its parameters
    drive_sums: Floats  # (K · K, (C + 2) · (C + 1)) for a transition with C covariates
    log2_scale: Floats  # (K,) each state's weights are multiplied by 2 to this power


class Given(NamedTuple):
    """All that a visit is handed."""

    rows: Rows
    boundaries: Boundaries
    emitter: Emitter
    messages: BoundaryMessages
    results: Results
    drive: Floats  # see `kernels.drive`; empty for a constant transition


class Tiles(NamedTuple):
    """One thread's working memory. All but x may be indexed from step -1 to span + 2."""

    x: Tile
    scales: Tile
    density: Tile
    joint: Tile
    ahead: Tile  # the joints going backward; each overwrites the densities of the step after it
    predicted: Tile
    moves: Tile  # only if covariates drive the transition
    from_logs: bool  # whether the densities were given as logarithms
