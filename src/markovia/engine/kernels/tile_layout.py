"""How a thread's working memory is divided into tiles."""

from markovia.engine.primitives.tiles import ROW_BYTES, from_step
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.records import SCALE_ROWS, Tiles

_MARGIN = 6  # steps that each tile has beyond the span


def tile_bytes(
    span: int, states: int, columns: int, time_varying: bool, rows_per_number: int
) -> int:
    """The memory that `lay_out_tiles` divides."""
    matrices = time_varying * (rows_per_number + 1)
    return (span + _MARGIN + 1) * step_bytes(states, columns, matrices, rows_per_number)


def step_bytes(states: int, columns: int, matrices: int, rows_per_number: int = 1) -> int:
    """The working memory that one step takes, with so many `matrices` of transitions."""
    transitions = matrices * (states * states + 1)
    return ROW_BYTES * (columns + SCALE_ROWS + 3 * _height(states * rows_per_number) + transitions)


def _height(rows: int) -> int:
    """Steps that lie a large power of two apart would compete for the same cache sets."""
    return rows + 2 * (rows % 16 == 0)


_compiled_height = inner(_height)


@inner
def lay_out_tiles(
    address: int, span: int, columns: int, states: int, rows_per_number: int, from_logs: bool
) -> Tiles:
    """Divide borrowed memory. The transitions come last, and as much again is free after them."""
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
        transitions=(density + 3 * height * row_size, rows_per_number * (states * states + 1)),
        from_logs=from_logs,
    )


@inline
def without_joints(tiles: Tiles, first: int, rows_per_number: int) -> Tiles:
    """The tiles from a `first` step on, for a sweep whose joints nobody reads.

    It leaves the densities intact. The joints of all steps share one place, which stays in cache,
    except on the extended semiring, which finds its exponents by the tile's height.
    """
    scales = tiles.scales[0] + first * ROW_BYTES, tiles.scales[1]
    density, transitions = from_step(tiles.density, first), from_step(tiles.transitions, first)
    joint = tiles.joint[0], tiles.joint[1] * (rows_per_number - 1)
    return Tiles(
        tiles.x, scales, density, joint, joint, tiles.predicted, transitions, tiles.from_logs
    )
