"""How a thread's working memory is divided into tiles."""

from markovia.engine.primitives.tiles import ROW_BYTES
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.records import SCALE_ROWS, Tiles

_MARGIN = 6  # steps that each tile has beyond the span


def tile_bytes(
    span: int, states: int, columns: int, time_varying: bool, rows_per_number: int
) -> int:
    """The memory that `lay_out_tiles` divides."""
    return (span + _MARGIN + 1) * step_bytes(states, columns, time_varying, rows_per_number)


def step_bytes(states: int, columns: int, time_varying: bool, rows_per_number: int = 1) -> int:
    """The working memory that one step takes."""
    moves = time_varying * (states * states + 1) * rows_per_number
    return ROW_BYTES * (columns + SCALE_ROWS + 3 * _height(states * rows_per_number) + moves)


def _height(rows: int) -> int:
    """Steps that lie a large power of two apart would compete for the same cache sets."""
    return rows + 2 * (rows % 16 == 0)


_compiled_height = inner(_height)


@inner
def lay_out_tiles(
    address: int, span: int, columns: int, states: int, rows_per_number: int, from_logs: bool
) -> Tiles:
    """Divide borrowed memory."""
    height, row_size = _compiled_height(states * rows_per_number), (span + _MARGIN) * ROW_BYTES
    scales = address + columns * row_size
    density = scales + SCALE_ROWS * row_size + height * ROW_BYTES
    return Tiles(
        x=(address, columns),
        scales=(scales + ROW_BYTES, span + _MARGIN),
        density=(density, height),
        joint=(density + height * row_size, height),
        ahead=(density + height * ROW_BYTES, height),
        predicted=(density + 2 * height * row_size, height),
        moves=(density + 3 * height * row_size, (states * states + 1) * rows_per_number),
        from_logs=from_logs,
    )


@inline
def passing(tiles: Tiles, first: int, rows_per_number: int) -> Tiles:
    """From a `first` step on, for a sweep whose joints nobody reads. The densities are spared.

    The joints of all steps share one place, in cache, unless their height has to tell the parts.
    """
    x, scales, density, joint, _, predicted, moves, from_logs = tiles
    scales = scales[0] + first * ROW_BYTES, scales[1]
    density = density[0] + first * density[1] * ROW_BYTES, density[1]
    moves = moves[0] + first * moves[1] * ROW_BYTES, moves[1]
    joint = joint[0], joint[1] * (rows_per_number - 1)
    return Tiles(x, scales, density, joint, joint, predicted, moves, from_logs)
