"""Where the rows of covariates lie, which bounds what a step can do to any row's log odds."""

from typing import NamedTuple

import numpy as np

from markovia.checks import Floats

_DEPENDENT = 1e-13  # an eigenvalue of the correlations that is rounding error


class Spread(NamedTuple):
    """A box and an ellipsoid around the `centre`, each of which holds all the rows."""

    centre: Floats  # (C,)
    box: Floats  # (2, C): the least and the greatest difference from the centre
    root: Floats  # (C, C): root @ root.T is the covariance, made regular
    whitening: Floats  # the transposed inverse of the root
    radius: float  # the greatest length of a whitened row

    @classmethod
    def within(cls, centre: Floats, reach: Floats) -> "Spread":
        """For rows of which nothing is known but their greatest distance from a centre."""
        scales = np.where(reach > 0, reach, 1)
        box, radius = np.array([-reach, reach]), len(centre) ** 0.5
        return cls(centre, box, np.diag(scales), np.diag(1 / scales), radius)

    @classmethod
    def of(cls, rows: Floats, typical: Floats) -> "Spread":
        """For these rows, of which `typical` is a fair sample."""
        rows = np.asfortranarray(rows)  # NumPy reduces a few long columns far faster this way
        means = np.einsum("rc->c", typical) / len(typical)
        centre = np.clip(means, rows.min(0), rows.max(0))
        centred = rows - centre
        scales = np.sqrt(np.square(centred).mean(0))
        scales[scales == 0] = 1
        standard = centred / scales
        sizes, axes = np.linalg.eigh(standard.T @ standard / len(rows))
        lengths = np.sqrt(np.where(sizes > _DEPENDENT, sizes, 1))
        root, whitening = scales[:, None] * axes * lengths, axes / lengths / scales[:, None]
        return cls(centre, np.zeros((2, len(centre))), root, whitening, 0.0).including(rows)

    def including(self, rows: Floats) -> "Spread":
        """Widened to hold these rows too."""
        centred = np.asfortranarray(rows) - self.centre
        box = np.minimum(centred.min(0), self.box[0]), np.maximum(centred.max(0), self.box[1])
        radius = np.sqrt(np.square(self.whitening.T @ centred.T).sum(0).max())
        return self._replace(box=np.array(box), radius=max(self.radius, float(radius)))

    @property
    def scales(self) -> Floats:
        """A typical change in each covariate."""
        extent = self.box[1] - self.box[0]
        return np.where(extent > 0, extent / 4, 1)

    @property
    def metric(self) -> Floats:
        """The mean of z z' for z = (1, centred row): it measures a step in squared log odds."""
        metric = np.eye(len(self.centre) + 1)
        metric[1:, 1:] = self.root @ self.root.T
        return metric

    def reach(self, steps: Floats) -> Floats:
        """The most that a step in the central score and the slopes changes any row's score."""
        level, slopes = steps[..., 0], steps[..., 1:]
        middle, half = self.box.sum(0) / 2, (self.box[1] - self.box[0]) / 2
        in_box = np.abs(level + slopes @ middle) + np.abs(slopes) @ half
        in_ellipsoid = np.abs(level) + self.radius * np.hypot.reduce(slopes @ self.root, -1)
        return np.minimum(in_box, in_ellipsoid)
