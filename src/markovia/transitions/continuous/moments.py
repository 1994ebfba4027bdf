"""What the sums of `kernels.moments` say about the rates: each is a Poisson regression."""

import numpy as np

from markovia.checks import Floats


class JumpMoments:
    """Views of a copy of the sums. Derivatives are by the central log rate and the slopes.

    Attributes
    ----------
    made : ndarray, (jumps, side)
        Σ N z, over the jumps that the data imply.
    expected : ndarray, (jumps, side, side)
        The upper triangle of Σ q T z z', over those that the rates expect in the same time.
    """

    def __init__(self, sums: Floats, jumps: np.ndarray, side: int) -> None:
        self.sums, self._jumps = sums.copy(), jumps
        blocks = self.sums.reshape(len(sums), side + 1, side)[: np.count_nonzero(jumps)]
        self.made, self.expected = blocks[:, 0], blocks[:, 1:]

    @property
    def counts(self) -> Floats:
        """(K, K). Staying counts once, since no jump is ever all that can happen."""
        return self._spread_out(self.made[:, 0]) + np.eye(len(self._jumps))

    @property
    def gradient(self) -> Floats:
        """(K, K, side)."""
        return self._spread_out(self.made - self.expected[:, 0])

    def information(self) -> Floats:
        """Minus the Hessian for each origin and two of its jumps, (K, K, K, side, side)."""
        own = self._spread_out(self.expected + np.triu(self.expected, 1).mT)
        return own[:, :, None] * np.eye(len(own))[..., None, None]

    def _spread_out(self, of_each_jump: Floats) -> Floats:
        table = np.zeros(self._jumps.shape + of_each_jump.shape[1:])
        table[self._jumps] = of_each_jump
        return table
