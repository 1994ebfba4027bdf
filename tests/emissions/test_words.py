import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from markovia.testing import check_emission

TEXT = """
the/DET dog/NOUN barked/VERB ./PUNCT
a/DET nation/NOUN waited/VERB ./PUNCT
Anna/NAME walked/VERB the/DET dog/NOUN ./PUNCT
Omar/NAME painted/VERB 12/NUM dog/NOUN ./PUNCT
the/DET station/NOUN opened/VERB 3/NUM motion/NOUN ./PUNCT
"""
PAIRS = [[token.split("/") for token in line.split()] for line in TEXT.strip().splitlines()]
SENTENCES = mk.Sequences([[word for word, _ in pairs] for pairs in PAIRS])
TAGS = [tag for pairs in PAIRS for _, tag in pairs]


@pytest.fixture(scope="module")
def tagger():
    return mk.fit(SENTENCES, mk.Words, known_states=TAGS).model


def test_known_words_have_their_relative_frequencies(tagger):
    words = tagger.emission
    assert tagger.states == ("DET", "NAME", "NOUN", "NUM", "PUNCT", "VERB")
    assert_allclose(words.totals, [4, 2, 6, 2, 5, 5])
    expected = [[3 / 4, 0, 0, 0, 0, 0], [0, 0, 3 / 6, 0, 0, 0], [1] * 6]
    assert_allclose(np.exp(words.log_density(["the", "dog", None])), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("word", "tag"),
    [("jumped", "VERB"), ("lotion", "NOUN"), ("Zoë", "NAME"), ("1,984", "NUM"), ("THE", "DET")],
)
def test_an_unseen_word_counts_once_and_leans_to_its_kind(tagger, word, tag):
    shares = np.exp(tagger.emission.log_density([word])[0]) * tagger.emission.totals
    assert shares.sum() == pytest.approx(1)
    assert tagger.states[shares.argmax()] == tag


def test_no_word_makes_a_sentence_impossible(tagger):
    assert np.isfinite(tagger.log_likelihood([".", ".", "the", "the", "", "中文", "a@b.c"]))


def test_a_declared_word_that_never_occurs_is_as_good_as_unseen(tagger):
    family = mk.Words.family(symbols=[*tagger.emission.symbols, "jumped"])
    words = mk.fit(SENTENCES, family, known_states=TAGS).model.emission
    assert_allclose(words.log_density(["jumped"]), tagger.emission.log_density(["jumped"]), 1e-9)


def test_a_pseudocount_leaves_the_words_alone(tagger):
    smoothed = mk.fit(SENTENCES, mk.Words, known_states=TAGS, pseudocount=1).model
    assert smoothed.transition.all()
    assert_allclose(smoothed.emission.probabilities, tagger.emission.probabilities)


def test_without_labels_it_learns_as_a_categorical_does():
    fit = mk.fit(SENTENCES, mk.Words, 2, restarts=1, pseudocount=0)
    model, words = fit.model, fit.model.emission
    plain = mk.HMM(
        model.initial, model.transition, mk.Categorical(words.probabilities, words.symbols)
    )
    assert plain.log_likelihood(SENTENCES) == pytest.approx(fit.log_likelihood)
    assert (np.diff(fit.history) > -1e-9).all()
    assert set(model.sample(30, rng=0)[0]) <= set(words.symbols)


def test_saving_and_reordering_keep_the_unseen_words(tagger, tmp_path):
    mk.save(tagger, tmp_path / "tagger.json")
    words, order = ["the", "Unseen", "lotion"], np.arange(6)[::-1]
    expected = tagger.emission.log_density(words)
    assert_array_equal(mk.load(tmp_path / "tagger.json").emission.log_density(words), expected)
    assert_allclose(tagger.emission.reordered(order).log_density(words), expected[:, order])


def test_check_emission_accepts_it(tagger):
    check_emission(tagger.emission, n_samples=1000)


def test_only_strings_are_words(tagger):
    for data in (["the", 3], [None, 3]):
        with pytest.raises(ValueError, match=r"at row 1; a word is a string"):
            tagger.viterbi(data)
    with pytest.raises(ValueError, match="a word is a string"):
        mk.fit([1, 2, 3], mk.Words, 2)
