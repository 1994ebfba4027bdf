"""From the positions of a moving animal to the steps and turns that a model describes."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import narwhals as nw
import numpy as np
from narwhals.typing import IntoDataFrameT

from markovia.checks import Floats
from markovia.sequences import arrays, frames

__all__ = ["steps_and_angles"]

# The WGS 84 ellipsoid, to which GPS positions refer.
_FLATTENING = 1 / 298.257223563
_POLAR_RADIUS = 6378.137 * (1 - _FLATTENING)  # kilometres
_MOST_ITERATIONS = 200
_TOLERANCE = 1e-14  # radians


class _Steps(NamedTuple):
    """From each position to the next. Headings are in radians, anticlockwise from the east."""

    lengths: Floats
    departures: Floats
    arrivals: Floats


def steps_and_angles(
    frame: IntoDataFrameT,
    x: str,
    y: str,
    by: Hashable | Sequence[Hashable] = None,
    time: Hashable = None,
    geographic: bool = False,
) -> IntoDataFrameT:
    """Add to a table of positions the length of each step and the turn before it.

    Parameters
    ----------
    frame : pandas, Polars or Arrow table
    x, y : column names
        Coordinates in a plane or, if `geographic`, longitude and latitude in degrees.
    by : column name or list of names, optional
        Rows with the same value form a track.
    time : column name, optional
        Orders each track. Steps are not scaled by the time that they took.
    geographic : bool
        Follow geodesics on the WGS 84 ellipsoid.

    Returns
    -------
    table
        A copy of the same kind, in the same order, in which two columns are added or replaced.
        `step` is the distance to the next position, in the units of the plane or in kilometres.
        `angle` is the turn at this position, in radians in (-π, π], and positive to the left.
        Either is missing if a position that it needs is, as at the ends of a track. A step of zero
        has no direction, so the angles at both its ends are missing.

    Examples
    --------
    >>> import pandas as pd
    >>> import markovia as mk
    >>> walk = pd.DataFrame({"x": [0, 3, 3], "y": [0, 0, 4]})
    >>> mk.tracks.steps_and_angles(walk, "x", "y").round(2)
       x  y  step  angle
    0  0  0   3.0    NaN
    1  3  0   4.0   1.57
    2  3  4   NaN    NaN
    """
    table = frames.open_frame(frame)
    for name in (x, y, time, *(by if isinstance(by, list | tuple) else [by])):
        if name in ("step", "angle"):
            raise ValueError(f"the result would replace the column {name!r}; rename it")
    if x == y:
        raise ValueError(f"x and y are both {x!r}; name a column for each coordinate")
    east = _coordinate(table, "x", x, 360 if geographic else np.inf)
    north = _coordinate(table, "y", y, 90 if geographic else np.inf)
    layout = frames.lay_out(table, by, time, None)
    positions = np.arange(len(table)) if layout.positions is None else layout.positions
    order = np.argsort(positions)

    points = np.column_stack([east, north])[order]
    following = np.roll(points, -1, axis=0)
    following[np.cumsum(layout.lengths[layout.lengths > 0]) - 1] = np.nan
    steps = _on_ellipsoid(points, following, order) if geographic else _in_plane(points, following)
    turns = steps.departures - np.roll(steps.arrivals, 1)
    has_direction = steps.lengths > 0
    angles = np.where(has_direction & np.roll(has_direction, 1), _wrapped(turns), np.nan)

    columns = [
        nw.new_series(name, values[positions], backend=table.implementation).fill_nan(None)
        for name, values in (("step", steps.lengths), ("angle", angles))
    ]
    return table.with_columns(columns).to_native()


def _coordinate(table: frames.Frame, argument: str, name: str, limit: float) -> Floats:
    values = frames.take(table, argument, name)[0]
    if values.ndim != 1 or (len(values) and values.dtype.kind not in arrays.NUMERIC):
        raise ValueError(f"{argument} is {name!r}, which is no column of numbers; convert it")
    values = values.astype(np.float64)
    if (is_wrong := np.isinf(values) | (np.abs(values) > limit)).any():
        row = int(is_wrong.argmax())
        remedy = "give a finite number, or leave it missing"
        if limit < np.inf:
            remedy = "with geographic=True, give the longitude as x and latitude as y, in degrees"
        raise ValueError(f"{argument} column {name!r} has {values[row]:g} in row {row}; {remedy}")
    return values


def _in_plane(starts: Floats, ends: Floats) -> _Steps:
    east, north = (ends - starts).T
    headings = np.arctan2(north, east)
    return _Steps(np.hypot(east, north), headings, headings)


def _on_ellipsoid(starts: Floats, ends: Floats, rows: np.ndarray) -> _Steps:
    """Vincenty's inverse method (1975), which solves the problem on an auxiliary sphere.

    `rows` are the caller's numbers for the starts, for an error to name.
    """
    sin1, cos1 = _reduced_latitude(starts[:, 1])
    sin2, cos2 = _reduced_latitude(ends[:, 1])
    degrees = ends[:, 0] - starts[:, 0]
    on_ellipsoid = np.radians(degrees - 360 * np.rint(degrees / 360))
    longitude = on_ellipsoid  # the difference in longitude on the sphere
    for _ in range(_MOST_ITERATIONS):
        east = cos2 * np.sin(longitude)
        north = cos1 * sin2 - sin1 * cos2 * np.cos(longitude)
        sin_arc = np.hypot(east, north)
        cos_arc = sin1 * sin2 + cos1 * cos2 * np.cos(longitude)
        arc = np.arctan2(sin_arc, cos_arc)
        sin_azimuth = _ratio(cos1 * east, sin_arc)  # where the geodesic crosses the equator
        cos_squared = 1 - sin_azimuth**2
        middle = cos_arc - _ratio(2 * sin1 * sin2, cos_squared)  # cos(2 σₘ) in the paper
        c = _FLATTENING / 16 * cos_squared * (4 + _FLATTENING * (4 - 3 * cos_squared))
        series = arc + c * sin_arc * (middle + c * cos_arc * (2 * middle**2 - 1))
        improved = on_ellipsoid + (1 - c) * _FLATTENING * sin_azimuth * series
        is_unsettled = np.abs(improved - longitude) > _TOLERANCE
        if not is_unsettled.any():
            break
        longitude = improved
    else:
        raise ValueError(
            f"the step from row {rows[is_unsettled.argmax()]} ends at the opposite side of the "
            "Earth, so it has no clear direction; correct the position, or leave it missing"
        )
    u2 = cos_squared * ((1 - _FLATTENING) ** -2 - 1)
    a = 1 + u2 / 16384 * (4096 + u2 * (-768 + u2 * (320 - 175 * u2)))
    b = u2 / 1024 * (256 + u2 * (-128 + u2 * (74 - 47 * u2)))
    third_order = b / 6 * middle * (4 * sin_arc**2 - 3) * (4 * middle**2 - 3)
    shortening = b * sin_arc * (middle + b / 4 * (cos_arc * (2 * middle**2 - 1) - third_order))
    arrivals = np.arctan2(cos1 * sin2 * np.cos(longitude) - sin1 * cos2, cos1 * np.sin(longitude))
    return _Steps(_POLAR_RADIUS * a * (arc - shortening), np.arctan2(north, east), arrivals)


def _reduced_latitude(degrees: Floats) -> tuple[Floats, Floats]:
    """The sine and cosine of the latitude on the auxiliary sphere."""
    reduced = np.arctan((1 - _FLATTENING) * np.tan(np.radians(degrees)))
    return np.sin(reduced), np.where(np.abs(degrees) == 90, 0.0, np.cos(reduced))


def _ratio(numerators: Floats, denominators: Floats) -> Floats:
    """Zero where the denominator is: for a step of no length, or one along the equator."""
    return np.divide(
        numerators, denominators, out=np.zeros(len(numerators)), where=denominators != 0
    )


def _wrapped(angles: Floats) -> Floats:
    """Into (-π, π]."""
    wrapped = np.pi - (np.pi - angles) % (2 * np.pi)
    return np.where(wrapped == -np.pi, np.pi, wrapped)
