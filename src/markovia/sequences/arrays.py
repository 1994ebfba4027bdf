"""Turn one sequence, however it is spelled, into an array of one or two dimensions.

Numbers keep a numeric dtype, with NaN where they are missing. Anything else becomes strings or
objects, with None where it is missing. An array of single letters marks that with `NO_LETTER`.
"""

import numbers
from collections.abc import Hashable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from markovia.engine import cuda

NUMERIC = "biuf"
LETTERS = np.dtype("<U1")
NO_LETTER = 0xFFFF  # a code point that Unicode keeps out of all text
NESTED = (list, tuple, np.ndarray, range)
_BLANKS = ("NoneType", "NAType", "NaTType", "MaskedConstant")


def as_array(name: str, data: Any) -> np.ndarray:
    """Rows along the first axis. A string is a sequence of characters."""
    array = data if type(data) is np.ndarray else _convert(name, data)
    if array.ndim not in (1, 2):
        hint = "for several sequences write mk.Sequences(...)" if array.ndim else "put it in a list"
        raise ValueError(f"{name} has shape {array.shape}, not (rows,) or (rows, columns); {hint}")
    if array.dtype.kind in "OT":
        return _from_objects(name, array.astype(object, copy=False))
    if array.dtype.kind == "S":
        is_letters = array.itemsize == 1  # whose codes widen many times faster than they decode
        return array.view(np.uint8).astype("<u4").view("<U1") if is_letters else array.astype(str)
    if array.dtype.kind not in NUMERIC + "U":
        raise ValueError(f"{name} has dtype {array.dtype}; give real numbers or symbols")
    return array


def is_missing(array: np.ndarray) -> np.ndarray:
    """Where an array from `as_array` has no value."""
    if array.dtype == LETTERS:
        return array.view("<u4") == NO_LETTER
    return np.equal(array, np.array(None)) if array.dtype.kind == "O" else array != array


def count_present(array: np.ndarray) -> int:
    """The rows that are not wholly missing."""
    table = array.reshape(len(array), -1)
    has_gaps = table.dtype.kind in "fO" or table.dtype == LETTERS
    if has_gaps and np.count_nonzero(blank := is_missing(table[:, 0])):
        return len(table) - int(is_missing(table[blank]).all(1).sum())
    return len(table)


def join(arrays: Sequence[np.ndarray], axis: int) -> np.ndarray:
    """Concatenate, without NumPy's habit of turning numbers into strings beside strings."""
    kinds = {array.dtype.kind for array in arrays}
    is_alike = len(kinds) == 1 and len({array.dtype == LETTERS for array in arrays}) == 1
    if is_alike or kinds <= set(NUMERIC):
        return np.concatenate(arrays, axis)
    joined = np.concatenate(arrays, axis, dtype=object)
    joined[np.concatenate([is_missing(array) for array in arrays], axis)] = None
    return joined


def is_table(data: object) -> bool:
    """Whether this is a data frame or a series, without importing any library to find out."""
    library = type(data).__module__.partition(".")[0]
    return library in ("pandas", "polars", "pyarrow", "narwhals") or hasattr(data, "columns")


def names_of(data: Any) -> tuple[Hashable, ...] | None:
    """The column names of a data frame or the name of a series, if they are text."""
    if data is None or type(data) is np.ndarray or not is_table(data):
        return None
    if hasattr(data, "collect_schema"):
        names = list(data.collect_schema())
    elif hasattr(data, "columns"):
        names = list(data.column_names if hasattr(type(data), "column_names") else data.columns)
    else:
        names = [getattr(data, "name", None)]
    return tuple(names) if all(name and isinstance(name, str) for name in names) else None


def from_column(column: Any) -> np.ndarray:
    """A narwhals series as an array."""
    import narwhals as nw

    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        exact = column.dtype != nw.Decimal and not column.null_count()
        return column.to_numpy() if exact else column.cast(nw.Float64).to_numpy()
    if isinstance(column.dtype, nw.Enum) and column.implementation.is_polars():
        labels = np.array([*column.dtype.categories, None], object)
        return labels[column.to_native().to_physical().fill_null(len(labels) - 1).to_numpy()]
    objects = np.fromiter(column.to_list(), object, len(column))
    objects[column.is_null().to_numpy()] = None
    return _from_objects(f"column {column.name!r}", objects)


def _convert(name: str, data: Any) -> np.ndarray:
    if isinstance(data, bytes):
        data = data.decode("latin-1")
    if isinstance(data, str):
        return np.frombuffer(data.encode("utf-32-le"), "<U1")
    if hasattr(data, "__cuda_array_interface__"):
        return cuda.resident(name, data)[:]
    if isinstance(data, np.ma.MaskedArray):
        gap = np.nan if data.dtype.kind in NUMERIC else np.array(None)
        return np.where(np.ma.getmaskarray(data), gap, data.data)
    if isinstance(data, Mapping | Set):
        hint = "mk.Sequences(...) takes a dict" if isinstance(data, Mapping) else "use a list"
        raise ValueError(f"{name} is a {type(data).__name__}, not a sequence of rows; {hint}")
    if type(data).__module__.startswith("pandas") and _holds_plain_numbers(data):
        return np.asarray(data)
    if is_table(data):
        import narwhals as nw

        table = nw.from_native(data, allow_series=True, pass_through=True)
        if isinstance(table, nw.LazyFrame):
            table = table.collect()
        if isinstance(table, nw.Series):
            return from_column(table)
        if isinstance(table, nw.DataFrame) and table.columns:
            return join([from_column(column)[:, None] for column in table.iter_columns()], 1)
    if hasattr(data, "__array__") or not hasattr(data, "__iter__"):
        return np.asarray(data)
    return _from_list(name, list(data))


def _holds_plain_numbers(table: Any) -> bool:
    """Whether all columns are NumPy numbers, which pandas converts far faster all at once."""
    dtypes: Any = getattr(table, "dtypes", None)
    dtypes = dtypes.tolist() if hasattr(dtypes, "tolist") else [dtypes]
    return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes)


def first_present(rows: Sequence[Any]) -> Any:
    """The first row that is not missing, which shows what rows are like; or None."""
    return next((row for row in rows if type(row).__name__ not in _BLANKS), None)


def _from_list(name: str, rows: list[Any]) -> np.ndarray:
    first = first_present(rows)
    if not isinstance(first, NESTED):
        return np.fromiter(rows, object, len(rows))
    array = np.full((len(rows), len(first)), None)
    for index, row in enumerate(rows):
        if row is None:
            continue
        if not isinstance(row, NESTED) or len(row) != len(first):
            raise ValueError(f"row {index} of {name} is {row!r}; give it {len(first)} columns")
        array[index] = np.fromiter(row, object, len(row))
    return array


def _from_objects(name: str, array: np.ndarray) -> np.ndarray:
    kinds = set(map(type, array.flat))
    blanks = {kind for kind in kinds if kind.__name__ in _BLANKS}
    if any(issubclass(kind, list | np.ndarray | dict | set) for kind in kinds - blanks):
        index = next(i for i, v in np.ndenumerate(array) if isinstance(v, (*NESTED, dict, set)))
        raise ValueError(
            f"row {index[0]} of {name} holds a {type(array[index]).__name__}, not a value; "
            "for several sequences write mk.Sequences([a, b])"
        )
    if blanks - {type(None)}:
        gaps = np.fromiter((type(value) in blanks for value in array.flat), bool, array.size)
        array = np.where(gaps.reshape(array.shape), np.array(None), array)
    if all(issubclass(kind, numbers.Real | np.bool_) for kind in kinds - blanks):
        return array.astype(np.float64) if blanks or not kinds else _as_numbers(array)
    if any(issubclass(kind, float | np.floating) for kind in kinds):
        return np.where(array != array, np.array(None), array)
    return array


def _as_numbers(array: np.ndarray) -> np.ndarray:
    numeric = np.array(array.tolist())
    return numeric if numeric.dtype.kind in NUMERIC else array.astype(np.float64)
