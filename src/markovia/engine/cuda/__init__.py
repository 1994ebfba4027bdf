"""The engine on an NVIDIA GPU. Importing this module does not touch CUDA; its siblings do."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from markovia.engine.records import Rows

if TYPE_CHECKING:
    from markovia.engine.cuda.launch import Card
    from markovia.engine.cuda.residence import Resident


def card(rows: Rows, resident: "Resident | None") -> "Card":
    """The rows, moved to the GPU unless they are `resident` there."""
    require()
    from markovia.engine.cuda.launch import Card

    return Card(rows, resident and resident.table)


def resident(name: str, array: Any) -> "Resident":
    """The rows of an array that is on the GPU."""
    require()
    from markovia.engine.cuda.residence import Resident

    return Resident(name, array)


def require() -> None:
    """Refuse to go on without a GPU, or Numba's simulator of one."""
    if not find_spec("numba_cuda"):
        raise ValueError(
            "device 'cuda' needs numba-cuda; run pip install 'numba-cuda[cu12]', or use 'cpu'"
        )
    from numba import cuda

    if not cuda.is_available():
        raise ValueError(
            "device 'cuda' needs an NVIDIA GPU, and none was found; check that nvidia-smi lists "
            "one and that 'numba-cuda[cu12]' is installed, or use 'cpu'"
        )
