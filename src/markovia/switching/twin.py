"""Telling a small variance from one that is rounding error alone.

Where neither noise reaches some combination of the sensors, that combination varies only as much
as the state is still unknown. Once the rows have fixed the state, what is left of its covariance
is rounding error, and no threshold tells that from a small true variance. So a *twin*, the same
system with its state in other units, is filtered too. A true density is the same in both.
"""

import math

import numpy as np

from markovia.checks import Floats
from markovia.switching.arrays import Maps, Mixture, Parameters

_UNIT = math.pi / 4  # far from any power of two, so that every product rounds differently
_NOISELESS = 1e-10  # a variance this small beside its terms may be none
_AGREEMENT = 1e-5


def with_twin(parameters: Parameters) -> Parameters:
    """The system, with a twin unless its noises alone give every row a density."""
    start, log_transition, dynamics, sensors, _ = parameters
    if _is_noisy(dynamics, sensors):
        return parameters
    start = Mixture(start.log_weights, _UNIT * start.means, _UNIT**2 * start.covariances)
    dynamics = Maps(dynamics.matrices, _UNIT * dynamics.shifts, _UNIT**2 * dynamics.noises)
    sensors = sensors._replace(matrices=sensors.matrices / _UNIT)
    return parameters._replace(twin=Parameters(start, log_transition, dynamics, sensors))


def first_artefact(log_densities: Floats, repeated: Floats) -> int:
    """The first row on which a system and its twin differ, or that one of them did not reach."""
    rows = min(len(log_densities), len(repeated))
    same = np.isclose(log_densities[:rows], repeated[:rows], _AGREEMENT, _AGREEMENT)
    return rows if same.all() else int(same.argmin())


def _is_noisy(dynamics: Maps, sensors: Maps) -> bool:
    """Whether C Q C' + R is positive definite in every mode."""
    shocks, errors = (np.sqrt(np.einsum("kaa->ka", maps.noises)) for maps in (dynamics, sensors))
    scales = abs(sensors.matrices) @ shocks[..., None] + errors[..., None]
    if not scales.all():
        return False
    matrices = sensors.matrices / scales
    spreads = matrices @ dynamics.noises @ matrices.mT + sensors.noises / scales / scales.mT
    return bool(np.linalg.eigvalsh(spreads).min() > _NOISELESS)
