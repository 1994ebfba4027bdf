"""The same calls in other libraries, each set up to be as fast as it can."""

import logging

import numpy as np

from benchmarks.workloads import ITERATIONS, Workload


def hmmlearn_model(model, implementation: str = "scaling", **options):
    """hmmlearn's twin of a markovia model, without its priors."""
    from hmmlearn import hmm

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    emission, k = model.emission, model.n_states
    options |= {"implementation": implementation, "init_params": ""}
    if hasattr(emission, "probabilities"):
        twin = hmm.CategoricalHMM(k, n_features=emission.probabilities.shape[1], **options)
        twin.emissionprob_ = emission.probabilities.copy()
    else:
        full = emission.covariance == "full"
        twin = hmm.GaussianHMM(k, "full" if full else "diag", covars_prior=0, **options)
        twin.means_ = emission.means.reshape(k, -1).copy()
        twin.covars_ = emission.covariances if full else emission.variances.reshape(k, -1)
    twin.startprob_, twin.transmat_ = model.initial.copy(), model.transition.copy()
    return twin


def hmmlearn(work: Workload, implementation: str = "scaling") -> dict:
    x, lengths = work.x.reshape(len(work.x), -1), work.lengths
    twin = hmmlearn_model(work.model, implementation)

    def learn():
        fresh = hmmlearn_model(work.model, implementation, n_iter=ITERATIONS, tol=-np.inf)
        return fresh.fit(x, lengths).transmat_

    return {
        "likelihood": lambda: twin.score(x, lengths),
        "smooth": lambda: twin.predict_proba(x, lengths),
        "Viterbi": lambda: twin.decode(x, lengths)[0],
        "Baum-Welch": learn,
    }


def dynamax(work: Workload, *, parallel: bool = False) -> dict:
    """Its compiled inference functions, with densities and an M-step in JAX.

    Its model classes add priors and expand symbols to one-hot rows, which is slower and, for
    10,000 symbols, does not fit in memory. Its Viterbi gives no score, so the path is returned.
    """
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother

    if parallel:
        from dynamax.hidden_markov_model.parallel_inference import hmm_smoother

    model, emission = work.model, work.model.emission
    if work.family == "categorical":
        own = (emission.probabilities,)
    else:
        spread = emission.covariances if work.family == "full" else emission.variances
        own = (emission.means, spread)

    def densities(own, x):
        if work.family == "categorical":
            return jnp.log(own[0]).T[x]
        if work.family == "diagonal":
            return jax.scipy.stats.norm.logpdf(x[:, None], own[0], jnp.sqrt(own[1])).sum(2)
        return jax.vmap(jax.scipy.stats.multivariate_normal.logpdf, (None, 0, 0), 1)(x, *own)

    def run(function, parameters, x):
        table = densities(parameters[2], x).reshape(work.sequences, work.length, -1)
        if work.sequences == 1:
            return jax.tree.map(lambda a: a[None], function(*parameters[:2], table[0]))
        return jax.vmap(function, (None, None, 0))(*parameters[:2], table)

    def update(parameters, x):
        found = run(hmm_smoother, parameters, x)
        gamma, moves = found.smoothed_probs.reshape(len(x), -1), found.trans_probs.sum(0)
        shares = gamma / gamma.sum(0)
        if work.family == "categorical":
            own = (jax.ops.segment_sum(shares, x, work.width).T,)
        elif work.family == "diagonal":
            own = (means := shares.T @ x, shares.T @ x**2 - means**2)
        else:
            means, squares = shares.T @ x, jnp.einsum("tk,ti,tj->kij", shares, x, x)
            own = (means, squares - means[:, :, None] * means[:, None])
        return found.smoothed_probs[:, 0].mean(0), moves / moves.sum(1, keepdims=True), own

    def learn(parameters, x):
        return jax.lax.fori_loop(0, ITERATIONS, lambda _, p: update(p, x), parameters)[1]

    functions = {
        "likelihood": lambda p, x: run(hmm_filter, p, x).marginal_loglik.sum(),
        "smooth": lambda p, x: run(hmm_smoother, p, x).smoothed_probs.reshape(len(x), -1),
        "Viterbi": lambda p, x: run(hmm_posterior_mode, p, x).ravel(),
        "Baum-Welch": learn,
    }
    arguments = jax.tree.map(jnp.asarray, ((model.initial, model.transition, own), work.x))
    compiled = {name: jax.jit(function) for name, function in functions.items()}
    return {name: lambda f=f: np.asarray(f(*arguments)) for name, f in compiled.items()}


def mixle(work: Workload) -> dict:
    """Its data are encoded outside the timing."""
    from mixle import inference, stats

    model, emission = work.model, work.model.emission
    x = work.x
    if work.family == "categorical":
        topics = [stats.IntegerCategoricalDistribution(0, row) for row in emission.probabilities]
    elif work.family == "full":
        normal = stats.MultivariateGaussianDistribution
        topics = [*map(normal, emission.means, emission.covariances)]
    elif work.width > 1:
        topics = [*map(stats.DiagonalGaussianDistribution, emission.means, emission.variances)]
    else:
        x = x[:, 0]
        topics = [*map(stats.GaussianDistribution, emission.means[:, 0], emission.variances[:, 0])]
    twin = stats.HiddenMarkovModelDistribution(topics, model.initial, model.transition)
    chunks = stats.seq_encode([part.tolist() for part in np.split(x, work.sequences)], model=twin)
    encoded = chunks[0][1]

    def learn():
        current, estimator = twin, twin.estimator()
        for _ in range(ITERATIONS):
            current = inference.seq_estimate(chunks, estimator, current)
        return current.transitions

    return {
        "likelihood": lambda: twin.seq_log_density(encoded).sum(),
        "smooth": lambda: np.concatenate(twin.seq_posterior(encoded)),
        "Viterbi": lambda: twin.seq_viterbi(encoded),
        "Baum-Welch": learn,
    }


PEERS = {"hmmlearn": hmmlearn, "dynamax": dynamax, "mixle": mixle}
