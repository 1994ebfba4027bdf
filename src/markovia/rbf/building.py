"""The forward loop: start a node, tune it, accept it, and decide whether to go on."""

import math

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import (
    Floats,
    as_amount,
    as_count,
    as_generator,
    as_numbers,
    check_choice,
    frozen,
    require,
)
from markovia.rbf.basis import Basis
from markovia.rbf.network import Network, as_inputs, column
from markovia.rbf.starts import Pool, WorstFit, strongest
from markovia.rbf.tuning import Node, Problem, tune

NEGLIGIBLE = 1e-12  # a node that explains a smaller share of the targets is fitting rounding error


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    method: str = "hybrid",
    max_nodes: int = 20,
    widths: ArrayLike | None = None,
    ridge: float = 1e-6,
    bias: bool = False,
    tol: float = 0.0,
    criterion: str | None = None,
    starts: int = 1,
    pool_size: int | None = None,
    rng: int | np.random.Generator | None = 0,
) -> Network:
    """Build a network of Gaussian nodes, one at a time, to lower E = |y - Φw|² + ρ|w|².

    Parameters
    ----------
    x : (N, d) or (N,) array_like
        Inputs. Nodes are round, so the columns need comparable scales.
    y : (N,) array_like
        Targets.
    method : {"hybrid", "continuous", "ols"}
        "hybrid" takes the best of a pool of candidates and tunes its centre and width.
        "continuous" keeps no pool, and tunes a node that starts on the largest residual.
        "ols", orthogonal least squares, takes the best of the pool as it is.
    max_nodes : int
        The most nodes to add. There are never more nodes than samples.
    widths : float or array_like, optional
        Starting widths. By default 1/8, 1/4 and 1/2 of the diagonal of x's bounding box.
    ridge : float
        ρ. At 0, tuning can drift to nearly dependent nodes with huge weights.
    bias : bool
        Whether to add a constant, which the ridge does not penalise.
    tol : float
        Stop once E is at most this share of its value with no nodes.
    criterion : {None, "bic"}
        With "bic", stop before the first node that would raise the Bayesian criterion.
    starts : int
        For each node, tune this many of the best starts and keep the best result.
    pool_size : int, optional
        How many inputs, drawn at random, serve as the pool's centres. By default all of them,
        or as many as fit in 268 MB.
    rng : int or Generator
        The source of that draw.
    """
    check_choice("method", method, ("hybrid", "continuous", "ols"))
    if criterion is not None:
        check_choice("criterion", criterion, ("bic",))
    if not isinstance(bias, bool | np.bool_):
        raise ValueError(f"bias is {bias!r}; give True or False")
    max_nodes, starts = as_count("max_nodes", max_nodes, 1), as_count("starts", starts, 1)
    pool_size = None if pool_size is None else as_count("pool_size", pool_size, 1)
    tol = as_amount("tol", tol)
    generator = as_generator(rng)
    problem = _as_problem(x, widths, ridge)
    n_samples, dimension = problem.inputs.shape
    targets, level, scale = _standardise(y, n_samples, bias)

    basis = Basis(targets)
    total = basis.error
    if bias:
        basis.add(np.ones(n_samples), ridge=0.0)
    source = WorstFit(problem) if method == "continuous" else Pool(problem, pool_size, generator)
    # N ln E + k (d + 2) ln N rises unless a node removes at least this share of E.
    price = -math.expm1(-(dimension + 2) * math.log(n_samples) / n_samples) if criterion else 0.0

    nodes: list[Node] = []
    errors = [basis.error]
    while len(nodes) < min(max_nodes, n_samples) and errors[-1] > tol * total:
        candidates = source.best(basis, starts)
        if method != "ols":
            candidates = [tune(problem, basis, start) for start in candidates]
        node = strongest(candidates)
        if node.contribution < max(NEGLIGIBLE * total, price * errors[-1]):
            break
        basis.add(column(problem.inputs, node.center, node.width), problem.ridge)
        nodes.append(node)
        errors.append(basis.error)

    weights = basis.weights() * scale
    return Network(
        centers=frozen(np.array([node.center for node in nodes]).reshape(-1, dimension)),
        widths=frozen(np.array([node.width for node in nodes])),
        weights=frozen(weights[1:] if bias else weights),
        bias=level + float(weights[0]) if bias else 0.0,
        errors=frozen(np.array([error * scale * scale for error in errors])),
    )


def _as_problem(x: ArrayLike, widths: ArrayLike | None, ridge: float) -> Problem:
    inputs = as_inputs(x)
    if not len(inputs):
        raise ValueError("x has no rows; give at least one sample")
    require("x", inputs, np.abs(inputs) < 1e300, "distances would overflow, so rescale x")
    low, high = inputs.min(0), inputs.max(0)
    diagonal = math.hypot(*(high - low)) or 1.0
    widths = as_numbers("widths", diagonal / np.array([8, 4, 2]) if widths is None else widths)
    if widths.ndim > 1 or not widths.size:
        raise ValueError(f"widths has shape {widths.shape}; give a list of one or more widths")
    require("widths", widths, widths > 0, "use positive widths")
    return Problem(inputs, widths.reshape(-1), as_amount("ridge", ridge), low, high, diagonal)


def _standardise(y: ArrayLike, n_samples: int, bias: bool) -> tuple[Floats, float, float]:
    """Targets whose squares can neither overflow nor vanish, with the level and scale removed."""
    targets = as_numbers("y", y)
    if targets.shape not in ((n_samples,), (n_samples, 1)):
        raise ValueError(
            f"y has shape {targets.shape}; give one target for each of the {n_samples} rows of x"
        )
    level = float(targets.mean()) if bias else 0.0
    scale = float(np.abs(targets - level).max()) or 1.0
    return (targets.ravel() - level) / scale, level, scale
