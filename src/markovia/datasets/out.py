"""Where the result for each row goes."""

from typing import Any, Protocol

import numpy as np

from markovia.checks import check_memory
from markovia.engine.cuda import is_on_card
from markovia.engine.records import Job


class Out(Protocol):
    """An array, which may be mapped to a file, or anything else that rows can be assigned to."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __setitem__(self, rows: Any, values: np.ndarray, /) -> None: ...


def check_room(out: Out | None, job: Job, rows: int, states: int) -> tuple[int, ...]:
    """The shape of a path or a table, once it is clear that `out`, or else memory, can hold it."""
    is_path = job == Job.DECODE
    shape = (rows,) if is_path else (rows, 1 if job == Job.ROW_SCORE else states)
    if out is None:
        check_memory("the result", shape, "give out=, an array mapped to a file")
    elif is_on_card(out):
        raise ValueError("out is on a GPU, but this result is made on the host; give a NumPy array")
    elif (found := getattr(out, "shape", None)) != shape:
        given = f"is a {type(out).__name__}" if found is None else f"has shape {found}"
        raise ValueError(f"out {given}; give an array of shape {shape}")
    elif is_path and (out.dtype.kind not in "iu" or np.iinfo(out.dtype).max < states - 1):
        raise ValueError(f"out has dtype {out.dtype}; give integers that reach {states - 1}")
    elif not is_path and out.dtype.kind != "f":
        raise ValueError(f"out has dtype {out.dtype}; give floats, to hold probabilities")
    elif isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only; open its file with mode 'r+' or 'w+'")
    return shape
