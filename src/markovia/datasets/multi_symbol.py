"""The likelihood and the E-step on a small alphabet, several symbols a step.

With B_s = A · diag(P(s | state)), a *word* of symbols has the product of their B_s as its matrix.
The engine sees a chain with a row for each word, whose transition is looked up. Its ξ for each word
is then shared out among the word's symbols, by the chain rule.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.engine import records as r
from markovia.engine.component_kernels import CompiledKernels
from markovia.engine.kernels.bounds import sequence_at
from markovia.engine.kernels.lookup import SPARE_ROWS
from markovia.engine.operands import Operands
from markovia.engine.primitives.compiler import variant
from markovia.engine.primitives.uncounted import inline, uncounted
from markovia.engine.request import Answer, Request
from markovia.engine.runner import Runner
from markovia.engine.threads import spread

BASE = LENGTH = 0  # bound to the size of the alphabet, and to the symbols in a word
FEWEST_ROWS = 2**19
_MOST_ENTRIES = 2**15  # of all words' matrices, which should stay in cache
_LEAST_WEIGHT = 1e-150  # of a word's matrix
_PARTS = 8  # that threads encode


class MultiSymbol:
    """Sequences of codes as words. Each keeps its first symbol as a row of its own.

    A row's code is that symbol, or else lies past all symbols: short words first, in dictionary
    order. To the emission every word is therefore a missing value.

    Attributes
    ----------
    is_complete : bool
        False if some code was not below `base`, in which case nothing else may be used.
    """

    def __init__(
        self, codes: np.ndarray, bounds: Integers, weights: Floats, states: int, base: int
    ) -> None:
        self._base, self._length = base, word_length(states, base)
        own_bounds = np.append(0, (2 + (np.diff(bounds) - 2) // self._length).cumsum())
        self._offsets = np.cumsum([0, base + 1, *(base ** np.arange(1, self._length + 1))])
        words, codes = np.empty((own_bounds[-1], 1), np.int64), frozen(codes.reshape(-1))
        self.is_complete, kernel = True, variant(_encode, BASE=base, LENGTH=self._length)

        def encode(part: tuple[int, int]) -> Iterator[None]:
            if not kernel(codes, bounds, own_bounds, self._offsets, *part, words):
                self.is_complete = False
            yield

        spread(encode, [*pairwise(len(words) * part // _PARTS for part in range(_PARTS + 1))])
        self._runner = Runner(words, frozen(own_bounds), states, transition=0, weights=weights)

    def run(self, request: Request, operands: Operands) -> Answer:
        """For a request and operands that `suits` allows."""
        states, table = len(operands.initial), operands.emission.compiled().table
        steps = operands.transition[:, None] * table[: self._base]  # [from, symbol, to]
        levels = [np.ones((self._base + 1, states, states)), steps.swapaxes(0, 1)]
        for _ in range(self._length - 1):
            longer = levels[-1].reshape(-1, states) @ steps.reshape(states, -1)
            longer = longer.reshape(-1, *steps.shape).swapaxes(1, 2)
            levels.append(longer.reshape(-1, states, states))
        matrices = np.concatenate(levels).reshape(-1, states**2)
        kernels = CompiledKernels.looking_up(matrices, are_logs=False)
        answer = self._runner.run(
            request._replace(transition_statistics=True),
            Operands(operands.initial, operands.transition, operands.emission, kernels),
        )
        if request.job != r.Job.EXPECT:
            return answer

        counts, emitted, by_word = answer.statistics
        gradients = (by_word[: len(matrices), : states**2] / matrices).reshape(-1, states, states)
        moves = steps * self._by_symbol(np.split(gradients, self._offsets[1:-1]), levels, steps)
        counts[:states] = moves.sum(1)
        counts[r.STATE_COUNTS] = counts[r.START_COUNTS] + counts[:states].sum(0)
        if request.emission_statistics:
            emitted[: self._base, :states] += moves.sum(0)
        return answer._replace(statistics=r.SufficientStatistics(counts, emitted, r.NO_TABLE))

    def _by_symbol(self, gradients: list[Floats], levels: list[Floats], steps: Floats) -> Floats:
        """The log-likelihood's gradient by the steps, from that by the words of each length."""
        states, total = len(steps), np.zeros(steps.shape)
        for length in range(self._length, 1, -1):
            by_prefix = gradients[length].reshape(-1, self._base, states, states)
            own = by_prefix.swapaxes(1, 2).reshape(-1, self._base * states)
            total += (levels[length - 1].reshape(-1, states).T @ own).reshape(steps.shape)
            gradients[length - 1] += (own @ steps.reshape(states, -1).T).reshape(-1, states, states)
        return total + gradients[1].swapaxes(0, 1)


def word_length(states: int, base: int) -> int:
    """The symbols in a word, or zero if so few fit that a matrix for each would not pay."""
    length = int(np.log2(_MOST_ENTRIES / states**2) / np.log2(max(base, 2)))
    return length if length >= 2 + states**2 / 8 else 0


def suits(request: Request, operands: Operands, bounds: Integers) -> int:
    """The size of the alphabet if words are quicker for this job, and otherwise zero.

    A zero in the model would send every word to the extended semiring.
    """
    kernels, rows = operands.emission, int(bounds[-1])
    if rows < FEWEST_ROWS or request.job not in (r.Job.SCORE, r.Job.EXPECT):
        return 0
    if request.exact or request.posteriors or operands.time_varying or operands.adds_logs:
        return 0
    if not (isinstance(kernels, CompiledKernels) and kernels.looks_up_probabilities):
        return 0
    symbols = len(kernels.table) - SPARE_ROWS
    length = word_length(len(operands.initial), symbols)
    if not length or rows < 8 * length * (len(bounds) - 1):
        return 0
    return symbols * bool(
        (kernels.table.min() * operands.transition.min()) ** length > _LEAST_WEIGHT
    )


@uncounted
def _encode(
    codes: np.ndarray,
    bounds: Integers,
    own_bounds: Integers,
    offsets: Integers,
    begin: int,
    end: int,
    words: Integers,
) -> bool:
    """Fill a range of the words. False if some code is no whole number below the base."""
    sequence, is_wrong = sequence_at(own_bounds, begin), False
    while begin < end:
        first, stop = own_bounds[sequence], min(own_bounds[sequence + 1], end)
        place, limit = bounds[sequence] + 1 + (begin - first - 1) * LENGTH, bounds[sequence + 1]
        for row in range(begin, stop):
            if row > first and place + LENGTH <= limit:  # a loop of known length is much quicker
                word, has_strays = _spell(codes, place, LENGTH, offsets[LENGTH])
            elif row > first:
                word, has_strays = _spell(codes, place, limit - place, offsets[limit - place])
            else:
                word, has_strays = _spell(codes, bounds[sequence], 1, 0)
            words[np.uint64(row), 0], is_wrong, place = word, is_wrong | has_strays, place + LENGTH
        begin, sequence = stop, sequence + 1
    return not is_wrong


@inline
def _spell(codes: np.ndarray, first: int, length: int, offset: int) -> tuple[int, bool]:
    """A word's code, and whether any of its symbols is outside the alphabet."""
    word, has_strays = 0, False
    for place in range(length):
        given = codes[np.uint64(first + place)]
        code = np.int64(given)
        has_strays |= (np.uint64(code) >= np.uint64(BASE)) | (code != given)
        word = word * BASE + int(code)
    return offset + word, has_strays
