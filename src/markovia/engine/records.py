"""What the engine's kernels are handed. K is the number of states and C that of the chunks."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from markovia.checks import Floats, Integers
from markovia.engine.primitives.tiles import Tile
from markovia.engine.primitives.uncounted import inner

Extent = tuple[int, int]  # a first row, and the row after the last

NO_TABLE: Floats = np.empty((0, 0))
NO_NUMBERS: Floats = np.empty(0)
NO_INTEGERS: Integers = np.empty(0, np.int64)

FORWARD, BACKWARD = 0, 1

# Rows of `Work.ends`. The first two hold, by direction, the boundary where each lane enters, or -1.
NO_BOUNDARIES = 2  # all -1, which makes every lane start from a guess
INNER_BOUNDARIES = 3  # where a lane ends at the entry of another in the same batch
END_ROWS = 4

OUT_OF_SUPPORT = -1  # in place of a number of failures: some value is not in the support
SEQUENTIAL = -1  # in place of a warm-up: each chunk starts from the message of the one before

# What `Tiles.scales` holds. It is indexed [kind, step], since few of the kinds are read often.
BREAK = 0  # one where the step's row starts a sequence or lies outside the data
SHIFT = 1  # the logarithm taken out of the step's densities and of the transition into it
BASE = 2  # log(true prediction / stored prediction)
LEVEL, MANTISSA = 3, 4  # the true total of the joint probabilities is MANTISSA · exp(LEVEL)
FIRST_ROW, LENGTH = 5, 6  # of each lane; kept at step 0 only
SPARE = 7
SCALE_ROWS = 9
NO_DENSITY = -1e308  # the shift of a row that no state emits

# Rows of `SufficientStatistics.counts` that follow the K rows of expected transitions.
END_COUNTS = -5  # expected sequences that end in each state, if there are end weights
START_COUNTS, STATE_COUNTS = -4, -3  # expected sequences that start, and rows, in each state
PEAKS = -2  # the exponent of each state's largest posterior, on the extended semiring
UNDERFLOW_BOUND = -1  # in column 0: the most weight that a state may have lost to underflow
COUNT_ROWS = 5


class Job(IntEnum):
    """What a pass computes: first the forward jobs, then those that go both ways, then backward."""

    WARM_UP = 0  # only the messages at the boundaries
    SCORE = 1
    FILTER = 2
    LOG_ALPHA = 3
    PREDICT = 4  # P(state at t | rows before t)
    ROW_SCORE = 5  # log P(row t | rows before t)
    SMOOTH = 6
    PAIRWISE = 7
    EXPECT = 8  # the E-step
    DECODE = 9  # Viterbi
    DRAW = 10  # a path from the posterior
    LOG_BETA = 11
    LOOK_BACK = 12  # only the backward messages


PATH_JOBS = (Job.DECODE, Job.DRAW)  # their backward messages are the path's states


def directions(job: int) -> tuple[int, int]:
    """The first and the last direction of a job's recursions."""
    return BACKWARD if job >= Job.LOG_BETA else FORWARD, BACKWARD if job >= Job.SMOOTH else FORWARD


compiled_directions = inner(directions)


class Work(NamedTuple):
    """What one call of `run_chunks` is to do, and the memory of the thread that makes it."""

    job: int
    chunks: Integers
    warmup: int  # rows, or `SEQUENTIAL`; with 0, lanes start from `BoundaryMessages.assumed`
    failed: Integers  # receives the chunks that fail the guard
    memory: int  # the address of the tiles
    ends: Integers  # (END_ROWS, lanes)


class Rows(NamedTuple):
    """All sequences as one stream of rows."""

    raw: NDArray[np.uint8]  # the bytes of a C-ordered (rows, columns) array
    dtype: int  # an index into `support.DTYPES`
    columns: int
    known: int  # the column that holds the state where it is known, or -1
    transition: int  # the first column that a time-varying transition reads, or -1
    bounds: Integers  # each sequence's first row, then the number of rows
    support: tuple[float, float, bool]  # that values are checked against, if it is finite
    weights: Floats  # (sequences,), or empty if all are one
    known_sets: Floats  # (any, K); the known state K + n is one of those with a 1 in row n


class Boundaries(NamedTuple):
    """Where the stream is divided into chunks, each the work of one lane."""

    rows: Integers  # (C + 1,) each chunk's first row, then the number of rows
    inside: NDArray[np.bool_]  # (C + 1,) whether the boundary falls within a sequence
    span: int  # the longest chunk; one that ends within a sequence has just this length


class BoundaryMessages(NamedTuple):
    """Predictions for the rows at the boundaries, shaped (direction, C + 1, K + 1, part).

    Each message totals one. Its last entry is its gain: the log of what was divided out of it.
    """

    assumed: Floats  # what the chunk that leaves the boundary started from
    found: Floats  # what the chunk that reaches the boundary arrived at


class KernelPair(NamedTuple):
    """The addresses of a component's kernels (see `kernels.calls`), and what they read."""

    values: int  # fills a tile with densities, or with transition weights
    statistics: int  # or 0 if none are wanted
    table: Floats  # the parameters: two-dimensional and read-only
    is_log: bool  # whether `values` gives logarithms


class ChainTables(NamedTuple):
    """The `Operands` of the chain, as kernels read them. Those that it lacks are empty."""

    states: int
    layout: Floats  # see `chain.lay_out_all`
    arrivals: Floats  # see `backtrack.arrival_table`
    log_shift: float
    log_starts: Floats
    log_ends: Floats
    emission_of_state: Integers
    team: int  # the threads that share a chunk, for which the layout is made


class Results(NamedTuple):
    """Where a job writes. Arrays that it has no use for are empty."""

    scores: Floats  # (sequences,) leaving out what lies before a sequence's last boundary
    impossible_rows: Integers  # (C,) each chunk's first impossible row, or the number of rows
    table: Floats  # (rows, K), (rows, 1) or (rows - sequences, K · K)
    path: Integers  # (rows,)
    log2_scale: Floats  # (K,) each state's posteriors are multiplied by 2 to this power
    seed: int = 0  # of a drawn path


class SufficientStatistics(NamedTuple):
    """What `Job.EXPECT` adds up."""

    counts: Floats  # (K + COUNT_ROWS, K)
    emission: Floats  # with as many rows as its table
    transition: Floats  # likewise, if it has kernels


NO_KERNELS = KernelPair(0, 0, NO_TABLE, False)
NO_STATISTICS = SufficientStatistics(NO_TABLE, NO_TABLE, NO_TABLE)


class KernelArguments(NamedTuple):
    """All that `run_chunks` is handed."""

    work: Work
    rows: Rows
    boundaries: Boundaries
    messages: BoundaryMessages
    chain: ChainTables
    emission: KernelPair
    transition: KernelPair  # `NO_KERNELS` for a constant one
    results: Results
    sums: SufficientStatistics


class Tiles(NamedTuple):
    """One thread's working memory. All but x may be indexed from step -1 to span + 2."""

    x: Tile
    scales: Tile
    density: Tile
    joint: Tile
    ahead: Tile  # the joints going backward; each overwrites the densities of the step after it
    predicted: Tile
    transitions: Tile  # only for a time-varying chain
    from_logs: bool  # whether the densities were given as logarithms
