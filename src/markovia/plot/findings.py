"""What a fit has found, in plain sentences: the states, the present one, and the doubts."""

import textwrap
from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc, ndtr

from markovia.checks import Floats
from markovia.display import label
from markovia.emissions.combined import angles
from markovia.learning import Fit, Selection
from markovia.learning.bayes.posterior import Posterior
from markovia.plot import style
from markovia.plot.estimates import number_format
from markovia.plot.view import Column, View, commonest
from markovia.sequences import arrays

_MOST_LISTED = 6  # sequences, states or symbols in one sentence
_DISTINCT = 0.4  # standard deviations of a column, by which a high or low state is off its mean
_WIDER = 1.5  # the ratio of the states' deviations that is worth a word
_SURE = 0.8  # the probability from which a row's state counts as clear
_FEW_STAYS = 5
_FAR = 3  # the residual beyond which a row is a surprise
_BY_CHANCE = 0.001  # a fault is named only if a true model would show it less often than this
_CLOSE = 6  # a difference in AIC or BIC that is no strong evidence


def state_name(view: View, state: int) -> str:
    return style.full_names(view.model)[state]


def figure(value: float) -> str:
    """Three digits, and no exponent for an everyday size."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.3g}"


def descriptions(view: View, columns: list[Column]) -> list[list[str]]:
    """For each state, a phrase on each column. They describe the state's rows, for any family."""
    circular = angles.resultants(view.model.emission)
    phrases: list[list[str]] = [[] for _ in view.model.states]
    for column in columns:
        seen = ~arrays.is_missing(column.values)
        weights = view.posterior[seen] * view.weights[seen, None]
        if not (sizes := weights.sum(0)).any():
            continue
        describe = _angles if column.place in circular else _numbers
        describe = _symbols if column.is_symbols else describe
        own_rows = column._replace(values=column.values[seen])
        found = describe(own_rows, weights / np.maximum(sizes, 1e-300), sizes / sizes.sum())
        for own, phrase, size in zip(phrases, found, sizes, strict=True):
            own += [phrase] * bool(size > 1e-6 * sizes.sum())
    return phrases


def _numbers(column: Column, weights: Floats, shares: Floats) -> Iterator[str]:
    """Each state's `weights` sum to one over the rows, and `shares` do over the states."""
    means = column.values @ weights
    variances = np.array(
        [(column.values - m) ** 2 @ w for m, w in zip(means, weights.T, strict=True)]
    )
    offsets, deviations = means - shares @ means, np.sqrt(variances)
    overall, is_used = np.sqrt(shares @ (variances + offsets**2)), shares > 1e-6
    if np.ptp(means[is_used]) > 2 * _DISTINCT * overall:
        words = _ranked(means, is_used, ("low", "middling", "high"))
    elif deviations[is_used].max() > _WIDER * deviations[is_used].min():
        words = _ranked(deviations, is_used, ("steady", "moderately variable", "very variable"))
    else:
        words = [""] * len(means)
    for word, mean, deviation in zip(words, means, deviations, strict=True):
        spread = f"{mean:.6g} ± 0"
        if deviation > 1e-12 * abs(mean):
            form = number_format(deviation, mean)
            spread = f"{mean:{form}} ± {deviation:{form}}"
        yield f"{word} {column.title}, {spread}".lstrip()


def _ranked(values: Floats, is_used: np.ndarray, words: tuple[str, str, str]) -> list[str]:
    """A word for each third of the states' range."""
    thirds = 3 * (values - values[is_used].min()) / np.ptp(values[is_used])
    return [words[third] for third in np.clip(thirds, 0, 2).astype(int)]


def _angles(column: Column, weights: Floats, shares: Floats) -> Iterator[str]:
    for resultant in np.exp(1j * column.values) @ weights:
        if abs(resultant) < 0.1:
            yield f"{column.title} in any direction"
        else:
            manner = "closely" if abs(resultant) > 0.7 else "loosely"
            yield f"{column.title} {manner} around {np.angle(resultant):.2f} radians"


def _symbols(column: Column, weights: Floats, shares: Floats) -> Iterator[str]:
    """The symbols that a state has most in excess of the data as a whole."""
    symbols = commonest(column, 50)[0]
    table = np.array([weights[column.values == symbol].sum(0) for symbol in symbols])
    overall = table @ shares
    subject = "" if column.title == "symbol" else f"{column.title} "
    for own in table.T:
        top = [
            place for place in np.argsort(overall - own)[:2] if own[place] > overall[place] + 0.01
        ]
        if own.max() > 0.5 and own.argmax() in top[:1]:
            yield f"{subject}mostly {label(symbols[own.argmax()])} ({own.max():.0%})"
        elif top:
            excess = (f"{label(symbols[s])} ({own[s]:.0%} against {overall[s]:.0%})" for s in top)
            yield f"{subject}more often {' or '.join(excess)}"
        else:
            yield f"{subject}much as in all rows"


def groups(view: View) -> list[list[str]]:
    """A table of the groups' shares of the rows or, for clusters, of the sequences."""
    model, names = view.model, style.group_names(view.model)
    if not model._has_clusters:
        states, numbers = np.array(style.short_names(model)), model._group_numbers
        return [["", "share of rows", "states"]] + [
            [name, f"{share:.1%}", textwrap.shorten(", ".join(states[numbers == number]), 60)]
            for number, (name, share) in enumerate(
                zip(names, model.by_group(view.occupancy), strict=True)
            )
        ]
    chances, weights = view.memberships, view.weights[view.data.bounds[:-1]]
    rows = [["", "share of sequences", "likeliest for", "with mean probability"]]
    for number, name in enumerate(names):
        own = weights * (chances.argmax(1) == number)
        sureness = _chance(own @ chances[:, number] / own.sum()) if own.any() else ""
        share = np.average(chances[:, number], weights=weights)
        rows.append([name, f"{share:.1%}", f"{own.sum():,.0f}", sureness])
    return rows


def present(view: View, matrix: Floats) -> list[str]:
    """The state at the last row of each sequence, or their shares if there are many."""
    data = view.data
    lasts = view.posterior[data.bounds[1:] - 1]
    if len(data) > _MOST_LISTED:
        shares = np.average(lasts, axis=0, weights=data.weights)
        order = np.argsort(-shares)[:_MOST_LISTED]
        parts = "; ".join(f"{_chance(shares[k])} in {state_name(view, k)}" for k in order)
        parts += "; and the rest in other states" * (len(shares) > _MOST_LISTED)
        return [f"At their last rows, the {len(data):,} sequences are {parts}."]
    sentences = []
    for key, belief, first, end in zip(
        data.keys, lasts, data.bounds, data.bounds[1:], strict=False
    ):
        state = int(belief.argmax())
        subject = f"Sequence {label(key)} ends" if len(data) > 1 else "The data end"
        sentence = (
            f"{subject} in {state_name(view, state)}, with probability {_chance(belief[state])}."
        )
        if belief[state] < _SURE:
            rival = int(np.argsort(-belief, kind="stable")[1])
            sentence += f" It may also be {state_name(view, rival)} ({_chance(belief[rival])})."
        others = np.flatnonzero(view.path[first:end] != state)
        if run := int(end - first - (others[-1] + 1 if len(others) else 0)):
            sentence += f" On the best path, that stay has lasted {run:,} row{'s' * (run > 1)}."
        goes_on = len(data) == 1 and view.model.final is None
        if goes_on and isinstance(view.model.transition, np.ndarray):
            chance = _chance(belief @ matrix[:, state])
            sentence += f" The chance of that state at the next row is {chance}."
        sentences.append(sentence)
    return sentences


def _chance(p: float) -> str:
    return "over 99%" if p > 0.995 else "under 1%" if p < 0.005 else f"{p:.0%}"


def doubts(
    fit: Fit | Posterior, view: View, columns: list[Column], selection: Selection | None
) -> Iterator[str]:
    """Reasons not to take the model at its word."""
    yield from (f"{note[:1].upper()}{note[1:]}." for note in fit.notes)
    has_stopped = isinstance(fit, Fit) and not fit.converged
    if has_stopped and not any("converged" in note for note in fit.notes):
        yield "The fit stopped before it had converged."
    model = view.model
    chances, what = view.posterior, "states"
    if model.groups and not model._has_clusters:  # a group's states need not be told apart
        chances, what = model.by_group(chances), "groups"
    if (unclear := np.mean(chances.max(1) < _SURE)) > 0.2:
        yield f"The {what} overlap: in {unclear:.0%} of the rows, none has probability {_SURE:.0%}."
    starts = np.diff(view.path, prepend=-1) != 0
    starts[view.data.bounds[:-1]] = True
    stays = np.bincount(view.path[starts], view.weights[starts], view.model.n_states)
    if view.model.n_states > 1 and len(rare := np.flatnonzero(stays < _FEW_STAYS)):
        listed = "; ".join(f"{stays[k]:.2g} in {state_name(view, k)}" for k in rare[:_MOST_LISTED])
        listed += "; and so on" * (len(rare) > _MOST_LISTED)
        yield f"The data hold few stays ({listed}), so they say little about how long these last."
    if not isinstance(view.residuals, ValueError):
        for column in columns:
            yield from _on_residuals(view, column, view.residuals[:, column.place])
    if selection is not None:
        yield from _on_selection(selection)


def _on_residuals(view: View, column: Column, residuals: Floats) -> Iterator[str]:
    """A fault must be both too large for chance and large enough to matter."""
    seen = ~np.isnan(residuals)
    count, usual = int(seen.sum()), 2 * ndtr(-_FAR)
    far = int((np.abs(residuals[seen]) > _FAR).sum())
    if far > 2 * usual * count and bdtrc(far - 1, count, usual) < _BY_CHANCE:
        yield (
            f"{far:,} values of {column.title} lie far from their forecasts, where "
            f"{figure(usual * count)} would be expected. Try a family with heavier tails."
        )
    is_paired = np.isfinite(residuals[1:]) & np.isfinite(residuals[:-1])
    is_paired[view.data.bounds[1:-1] - 1] = False
    pairs = np.array([residuals[:-1][is_paired], residuals[1:][is_paired]])
    if pairs.shape[1] < 10 or not np.ptp(pairs, axis=1).all():
        return
    correlation = np.corrcoef(pairs)[0, 1]
    if abs(correlation) > 0.1 and 2 * ndtr(-abs(correlation) * pairs.shape[1] ** 0.5) < _BY_CHANCE:
        yield (
            f"The residuals of {column.title} depend on the row before (correlation "
            f"{correlation:.2f}), so intervals may mislead. Try an autoregression or more states."
        )


def _on_selection(selection: Selection) -> Iterator[str]:
    name, best = selection.criterion, selection.best.model.n_states
    scores = {row["n_states"]: row.get(name, 0) for row in selection.table if not row["collapsed"]}
    if name in ("aic", "bic") and best in scores:
        for count, score in scores.items():
            if count != best and (gap := score - scores[best]) < _CLOSE:
                yield f"A model with {count} states is only {gap:.1f} behind in {name.upper()}."
    if len(selection.fits) > 1 and best == max(selection.fits):
        yield f"The best number of states, {best}, is the highest tried. More may do better."
