"""The engine on an NVIDIA GPU. Importing this module does not touch CUDA; its siblings do."""

import weakref
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.engine.records import Job, Rows

if TYPE_CHECKING:
    from markovia.engine.cuda.launch import Card
    from markovia.engine.cuda.memory import Place
    from markovia.engine.cuda.residence import Resident

_INSTALL = "install markovia's extra cuda13 or cuda12, whichever the driver supports"

_uploads: dict[int, "Resident"] = {}  # by the id of the host's array, for as long as that lives


def card(rows: Rows, resident: "Resident | None") -> "Card":
    """The rows, moved to the GPU unless they are `resident` there."""
    require()
    from markovia.engine.cuda.launch import Card

    if resident is None:
        return Card.holding(rows.raw)
    resident.card.review_budget()
    return resident.card


def resident(name: str, array: Any) -> "Resident":
    """The rows of an array that is on the GPU."""
    require()
    from markovia.engine.cuda.residence import Resident

    return Resident(name, array)


def upload(values: Any) -> Any:
    """Send an array of numbers that fits, and return a copy of it that `uploaded` will know.

    Nobody else can change that copy, so the host and the card keep the same rows.
    """
    require()
    from markovia.engine.cuda.residence import Resident, fits

    if not isinstance(values, np.ndarray) or uploaded(values) is not None or not fits(values):
        return values
    copy = np.array(values, order="C")
    _uploads[id(copy)] = Resident("the data", copy)
    weakref.finalize(copy, _uploads.pop, id(copy))
    return copy


def uploaded(values: Any) -> "Resident | None":
    """The card's copy of an array that came from `upload`."""
    return _uploads.get(id(values))


def is_on_card(array: Any) -> bool:
    """Whether this is an array of CuPy, a tensor of PyTorch on a GPU, or the like."""
    # A tensor raises other errors for that attribute if it has a gradient or an unusual dtype.
    return getattr(array, "is_cuda", False) is True or hasattr(array, "__cuda_array_interface__")


def place_of(out: Any, job: Job, rows: int, states: int) -> "Place":
    """Where a job's path or table can be written, in an array that `is_on_card`."""
    require()
    from markovia.engine.cuda.residence import place_of

    shape, dtype = ((rows,), np.int64) if job == Job.DECODE else ((rows, states), np.float64)
    return place_of("out", out, shape, dtype)


def fill(place: "Place", values: np.ndarray) -> None:
    """Send a result that was put together on the host."""
    from markovia.engine.cuda.memory import upload, wait

    upload(values, place)
    wait()  # the copy may still be under way, unknown to another library's stream


def require() -> None:
    """Refuse to go on without a GPU, or Numba's simulator of one."""
    if not find_spec("numba_cuda"):
        raise ValueError(f"device 'cuda' needs numba-cuda; {_INSTALL}, or use 'cpu'")
    import numba_cuda
    from numba import cuda

    if numba_cuda.__version__.startswith("0.30.") and not hasattr(np, "row_stack"):
        raise ValueError(
            "device 'cuda' needs a NumPy before 2.5 for numba-cuda 0.30 to compile, and this is "
            f"{np.__version__}; {_INSTALL}, or use 'cpu'"
        )
    if not cuda.is_available():
        raise ValueError(
            "device 'cuda' needs an NVIDIA GPU, and none was found; check that nvidia-smi lists "
            f"one and {_INSTALL}, or use 'cpu'"
        )
