"""A continuous-time chain in plain NumPy. Its one covariate is the time since the row before."""

import numpy as np

import markovia as mk


class Continuous(mk.Transition):
    parameters = ("rates",)

    def __init__(self, rates):
        self.rates = np.asarray(rates, float)  # with zeros on the diagonal
        self.n_states = len(self.rates)

    @classmethod
    def start(cls, data, n_states):
        return cls(0.2 * (1 - np.eye(n_states)) / data.covariates.mean())

    def log_matrices(self, covariates):
        with np.errstate(divide="ignore"):
            return np.log(self._probabilities(covariates[:, 0]))

    def statistics(self, covariates, weights):
        """The expected time in each state, and jumps between them (Hobolth and Jensen, 2005)."""
        times, (values, right, left) = covariates[:, 0], self._spectrum()
        matrices = self._probabilities(times)
        ratios = np.divide(weights, matrices, out=np.zeros(weights.shape), where=matrices > 0)
        growth, gaps = np.exp(times[:, None] * values), values[:, None] - values
        differences = (growth[:, :, None] - growth[:, None]) / np.where(gaps == 0, 1, gaps)
        integrals = np.where(gaps == 0, (times[:, None] * growth)[:, None], differences)
        table = (left.T @ (right.T @ ratios @ left.T * integrals).sum(0) @ right.T).real
        return {"time": table.diagonal(), "jumps": table * self.rates}

    def updated(self, statistics):
        return type(self)(statistics["jumps"] / np.maximum(statistics["time"], 1e-300)[:, None])

    def _spectrum(self):
        values, right = np.linalg.eig(self.rates - np.diag(self.rates.sum(1)))
        return values, right, np.linalg.inv(right)

    def _probabilities(self, times):
        values, right, left = self._spectrum()
        matrices = ((right * np.exp(times[:, None, None] * values)) @ left).real
        return np.where(matrices > 1e-14, matrices, 0)
