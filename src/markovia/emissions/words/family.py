"""The family of words."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia import simplex
from markovia.checks import Floats, Integers, as_numbers, require
from markovia.components.parameter import NOTHING_HELD, Held
from markovia.components.priors import ParameterPrior
from markovia.emissions import alphabet
from markovia.emissions.categorical import Categorical
from markovia.emissions.words.spelling import Spelling
from markovia.engine.kernels.lookup import SPARE_ROWS
from markovia.sequences import Sequences

_TRACE = 1e-12  # a floor too small to show in a likelihood, which keeps every sentence possible


class Words(Categorical):
    """Each state emits words, which need not be in the vocabulary.

    A word of the vocabulary has its probability, as in `Categorical`. Any other scores like a word
    that was seen once, with that one count shared among the states as they share the rare words of
    its shape and suffix, or the same word in another case. These scores come on top of the
    probabilities, so compare likelihoods only between models with the same vocabulary.

    Parameters
    ----------
    probabilities : array, (K, V)
        P(word | state). Each row sums to one.
    symbols : list of V strings
    totals : array, (K,)
        How many words each state's probabilities were counted from, which tells what is rare.
    """

    totals: Floats
    _spelling: Spelling

    def __init__(self, probabilities: ArrayLike, symbols: Iterable[str], totals: ArrayLike) -> None:
        super().__init__(probabilities, symbols)
        if self.symbols is None or not all(isinstance(word, str) for word in self.symbols):
            raise ValueError("symbols must be strings; for other symbols use mk.Categorical")
        totals = as_numbers("totals", totals)
        if totals.shape != (self.n_states,) or not totals.any():
            raise ValueError(
                f"totals is {totals}; give the count of each of the {self.n_states} states"
            )
        require("totals", totals, totals >= 0, "a count cannot be negative")
        self._set(totals=totals, _spelling=Spelling(self.symbols))  # type: ignore[arg-type]

    @property
    def pseudocount(self) -> float:  # type: ignore[override]
        """Always zero: over a whole vocabulary, pseudocounts would drown the rare words."""
        return 0.0

    @classmethod
    def start(  # type: ignore[override]
        cls, data: Sequences, n_states: int, *, symbols: Iterable[str] | None = None
    ) -> Self:
        """Without `symbols`, the vocabulary is the words in the data, sorted."""
        words: list[Any] = alphabet.infer(data) if symbols is None else list(symbols)
        if symbols is None and not all(isinstance(word, str) for word in words):
            _refuse_other_symbols(data)
        uniform = np.ones((n_states, len(words))) / max(len(words), 1)
        return cls(uniform, words, np.full(n_states, len(data.values) / n_states))

    def reordered(self, order: Integers) -> Self:
        return super().reordered(order)._with(totals=self.totals[order])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"totals": self.totals}

    def _reads(self, columns: int) -> None:
        return None

    def _encode(self, data: Sequences) -> np.ndarray:
        """The vocabulary comes first, then the classes of unseen words, then a missing value."""
        values, size = data.table(1)[:, 0], self._alphabet.size
        codes = self._alphabet.look_up(values).astype(np.int64)
        if values.dtype.kind not in "OU" and (codes != size).any():
            _refuse_other_symbols(data)
        unseen = np.flatnonzero(codes > size)
        codes[codes == size] = size + self._spelling.n_classes
        words = values[unseen].tolist()
        if not all(map(isinstance, words, repeat(str))):
            _refuse_other_symbols(data)
        classes = {word: size + self._spelling.classify(word) for word in set(words)}
        codes[unseen] = [classes[word] for word in words]
        return codes[:, None]

    def _table(self) -> Floats:
        counts = self.probabilities.T * self.totals
        classes, kinds = self._spelling.shares(counts)
        once = 1 / np.maximum(self.totals, 1)
        # A word of the vocabulary that no state emits is as good as unseen.
        trace = np.where(self.probabilities.any(0), _TRACE, 1)[:, None]
        known = np.where(self.probabilities.T > 0, self.probabilities.T, trace * kinds * once)
        return np.vstack([known, classes * once, np.ones((SPARE_ROWS, self.n_states))])

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        counts = sums[: self._alphabet.size, : self.n_states].T
        if held.all("probabilities") or not counts.any():
            return self
        probabilities = simplex.normalised(counts, self.probabilities)
        return self._with(probabilities=probabilities, totals=counts.sum(1))

    def _is_conjugate(self, name: str, prior: ParameterPrior) -> bool:
        """Added counts would hide the words seen once, from which unseen ones are judged."""
        return False

    def _m_step_kernel(self, held: Held) -> None:
        return None

    def _with_pseudocount(self, amount: float) -> Self:
        """`_table` keeps every word possible already."""
        return self


def _refuse_other_symbols(data: Sequences) -> None:
    values = data.table(1)[:, 0].tolist()
    valid = np.array([word is None or word != word or isinstance(word, str) for word in values])
    data.require(valid, "a word is a string; for other symbols use mk.Categorical")
