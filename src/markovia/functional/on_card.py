"""Densities that are on a GPU are worked on there, and results can stay there."""

from contextlib import suppress
from typing import Any

import numpy as np

from markovia.checks import Floats
from markovia.datasets.out import check_room
from markovia.engine import cuda
from markovia.engine.component_kernels import CompiledKernels
from markovia.engine.operands import Operands
from markovia.engine.records import NO_NUMBERS, Job
from markovia.engine.request import Answer, Request
from markovia.engine.runner import Runner
from markovia.functional.trellis import Array, Gradients, Trellis


def trellis_for(
    log_initial: Array, log_transition: Array, log_densities: Array, lengths: Array | None
) -> Trellis:
    """On the GPU that has the densities, if it can be used and all rows share one transition.

    Anything else goes to the CPU, whose checks name what is wrong with it.
    """
    table = log_densities.detach() if hasattr(log_densities, "detach") else log_densities
    if cuda.is_on_card(table) and len(getattr(log_transition, "shape", ())) != 3:
        with suppress(ValueError):
            return _CardTrellis(log_initial, log_transition, table, lengths)
    return Trellis(log_initial, log_transition, log_densities, lengths)


def answer_in(out: Array | None, trellis: Trellis, job: Job) -> Answer:
    """Do a job that has a result for each row, which goes to `out` if that is given."""
    rows, states = int(trellis.bounds[-1]), trellis.n_states
    if out is None:
        return trellis.answer(job)
    if not cuda.is_on_card(out):
        check_room(out, job, rows, states)
        answer = trellis.answer(job)
        out[:] = answer.rows
        return answer._replace(rows=out)
    place = cuda.place_of(out, job, rows, states)
    if isinstance(trellis, _CardTrellis):
        trellis.out = place
        return trellis.answer(job)._replace(rows=out)
    answer = trellis.answer(job)
    cuda.fill(place, answer.rows)
    return answer._replace(rows=out)


class _CardTrellis(Trellis):
    out: Any = None  # the `Place` for the result of each row

    def _read_densities(self, array: Array) -> Any:
        self._example = None  # a tensor of doubles on that card, if they came in a tensor
        if hasattr(array, "new_empty") and not array.is_complex():
            array = array if array.element_size() == 4 else array.double()
            self._example = array.new_empty(0).double()
        self._rows = cuda.resident("log_densities", array)
        if self._transition.ndim != 2:
            raise ValueError("a matrix for each row is for the CPU")
        return self._rows

    @property
    def _arguments(self) -> tuple[Floats, Floats, Floats]:
        """As they are checked."""
        return self._initial, self._transition, self._rows.extremes

    def gradients(self, scores: Floats, factors: Floats) -> Gradients:
        """Tensors on the card, if the sequences are all possible and their factors of one sign."""
        sizes = factors * np.sign(factors[0])
        if self._example is not None and ((sizes > 0) & np.isfinite(sizes + scores)).all():
            return self._posteriors(factors)
        on_host = Trellis(self._initial, self._transition, self._rows[:], np.diff(self.bounds))
        return on_host.gradients(scores, factors)

    def _run(self, request: Request, weights: Floats = NO_NUMBERS) -> Answer:
        states = self.n_states
        starts, emission = self._initial.reshape(-1, states), CompiledKernels.copying(states)
        operands = Operands.from_logs(starts, self._transition, emission)
        runner = Runner(self._rows, self.bounds, states, device="cuda", weights=weights)
        if self._example is None or not request.posteriors:
            return runner.run(request._replace(out=self.out), operands)
        gamma = self._example.new_empty(self._rows.shape)
        place = cuda.place_of(gamma, request.job, *self._rows.shape)
        return runner.run(request._replace(out=place), operands)._replace(rows=gamma)
