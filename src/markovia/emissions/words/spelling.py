"""Kinds of word, told by spelling alone. They depend on the vocabulary, not on its counts."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, Integers

_LONGEST_SUFFIX = 4
_RARE = 10.5  # words up to this count stand in for the unseen ones
_PRIOR_WEIGHT = 3.0  # a kind needs this many rare words to outweigh the wider kind
_CASE_PRIOR_WEIGHT = 1.0  # the same, in occurrences of a word in another case
_DIGIT, _LETTER, _ADDRESS = map(re.compile, (r"\d", r"[^\W\d_]", r"\w@\w|://|^www\."))


def shape(word: str) -> str:
    """One character for what the word is made of."""
    if not word.isalpha():
        if not _LETTER.search(word):
            return "0" if _DIGIT.search(word) else "."
        if _ADDRESS.search(word):
            return "@"
        if _DIGIT.search(word):
            return "9"
    if word[0].isupper():
        return "X" if word.isupper() else "A"
    return "-" if "-" in word else "a"


class _Tree(NamedTuple):
    """Kinds within kinds: any word, then its shape, then ever longer suffixes."""

    kinds: dict[str, int]  # a shape and then a suffix read backwards, with the shortest first
    parents: Integers
    levels: list[slice]  # of the kinds of each length
    of_words: Integers  # each word's narrowest kind
    spellings: dict[str, int]  # words in lower case
    spelling_of_words: Integers


class Spelling:
    """Sorts unseen words into classes, and tells what states each class points to.

    A word's class is its spelling in lower case if the vocabulary has that in any case, and
    otherwise the narrowest kind that it shares with a word of the vocabulary.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words

    @cached_property
    def _tree(self) -> _Tree:
        keys = [*map(_key, self._words)]
        kinds, parents, levels = {"": 0}, [0], []
        for length in range(1, _LONGEST_SUFFIX + 2):
            new = dict.fromkeys(key[:length] for key in keys if len(key) >= length)
            levels.append(slice(len(kinds), len(kinds) + len(new)))
            parents += [kinds[key[:-1]] for key in new]
            kinds.update(zip(new, range(len(kinds), len(parents)), strict=True))
        spellings: dict[str, int] = {}
        lowered = [spellings.setdefault(word.lower(), len(spellings)) for word in self._words]
        narrowest = np.array([kinds[key] for key in keys])
        return _Tree(kinds, np.array(parents), levels, narrowest, spellings, np.array(lowered))

    @property
    def n_classes(self) -> int:
        """The kinds, then the spellings."""
        return len(self._tree.kinds) + len(self._tree.spellings)

    def classify(self, word: str) -> int:
        """An unseen word's class."""
        kinds, spellings = self._tree.kinds, self._tree.spellings
        if (spelling := spellings.get(word.lower())) is not None:
            return len(kinds) + spelling
        key = _key(word)
        while key not in kinds:
            key = key[:-1]
        return kinds[key]

    def shares(self, counts: Floats) -> tuple[Floats, Floats]:
        """P(state | class), (classes, K), from (V, K) counts; and that of each word's kind."""
        tree, totals = self._tree, counts.sum(1, keepdims=True)
        votes = counts * ((totals < _RARE) / np.maximum(totals, 1))
        rare = _added(votes, tree.of_words, len(tree.kinds))
        for level in reversed(tree.levels):
            rare[: level.start] += _added(rare[level], tree.parents[level], level.start)
        kinds = np.empty_like(rare)
        kinds[:1] = _blend(rare[:1], counts.sum(0) / counts.sum(), _PRIOR_WEIGHT)
        for level in tree.levels:
            kinds[level] = _blend(rare[level], kinds[tree.parents[level]], _PRIOR_WEIGHT)
        cased = _added(counts, tree.spelling_of_words, len(tree.spellings))
        return np.vstack([kinds, _blend(cased, kinds[0], _CASE_PRIOR_WEIGHT)]), kinds[tree.of_words]


def _key(word: str) -> str:
    return shape(word) + word[: -_LONGEST_SUFFIX - 1 : -1].lower()[:_LONGEST_SUFFIX]


def _added(rows: Floats, groups: Integers, count: int) -> Floats:
    return np.stack([np.bincount(groups, column, count) for column in rows.T], 1)


def _blend(counts: Floats, prior: Floats, weight: float) -> Floats:
    return (counts + weight * prior) / (counts.sum(1, keepdims=True) + weight)
