"""Read what stands above the data of a grid: titles, comments, and a header of any height."""

from collections.abc import Collection, Sequence

from markovia.files import comments, conventions
from markovia.files.grid import Grid, Header
from markovia.files.header import TOP, find_header, first_data_row, lacks_row_names
from markovia.files.levels import column_names, header_rows
from markovia.files.names import Row, count_matches
from markovia.files.shapes import extent, reach, usual_rows, value_columns


def read_header(grid: Grid, wanted: Collection[str]) -> Header:
    """The names of the columns, and where the data begin."""
    line = _given_line(grid, wanted)
    start = int(grid.lines.search_sorted(line)) if line else 0
    top = grid.cells.slice(start, TOP).rows()
    if line == 0 or (line is None and conventions.is_conllu(top)):
        return _without_names(grid, top)

    main = find_header(top, wanted) if line is None else 0
    if comment := _commented_header(grid, top, main, wanted, line):
        number, cells = comment
        return _checked(grid, Header(cells, int(grid.lines.search_sorted(number))), number)
    if main is None:
        return _without_names(grid, top)

    levels = header_rows(top, main)
    names, aliases = column_names(top[levels.start : levels.stop], main - levels.start)
    names[0] = names[0] and comments.without_mark(names[0])
    if levels[-1] > main:
        grid.skip(start + main + 1, "a further row of the header")
    is_sure = line or count_matches(top[main], wanted) or value_columns(top[main + 1 :][:20])
    if not is_sure:
        grid.reading.note(
            f"{grid.source}: took {', '.join(filter(None, names))!r:.60} for the header; "
            "if it is data, add --header 0"
        )
    header = Header(names, start + levels.stop, aliases, top[main])
    return _checked(grid, header, grid.lines[start + main])


def _without_names(grid: Grid, top: Sequence[Row]) -> Header:
    data = first_data_row(top)
    if titles := [index for index in range(data) if any(top[index])]:
        grid.skip(titles[0], f"what stands above the data, which begin at {grid.place(data)}")
    return Header([""] * grid.cells.width, data)


def _given_line(grid: Grid, wanted: Collection[str]) -> int | None:
    """The line that `--header` names, unless it was given for another file and does not suit."""
    line = grid.reading.header
    if not line or line in grid.comments:
        return line
    row = grid.cells.filter(grid.lines == line).rows()
    if not grid.reading.insists_on("header"):
        return line if row and (count_matches(row[0], wanted) or not wanted) else None
    if not row or not any(row[0]):
        raise ValueError(f"{grid.source} has no names in {grid.unit} {line}; correct --header")
    return line


def _commented_header(
    grid: Grid, top: Sequence[Row], main: int | None, wanted: Collection[str], line: int | None
) -> tuple[int, list[str]] | None:
    """The comment that names the columns, if no ordinary row does that as well."""
    if not grid.comments or not (usual := usual_rows(top)):
        return None
    if line is None:
        above = {n: text for n, text in grid.comments.items() if n < grid.lines[usual[0]]}
    else:
        above = {line: grid.comments[line]} if line in grid.comments else {}
    found = comments.header_among(above, reach(top[usual[0]]), grid.separator or " ", wanted)
    if not found or line:
        return found
    own = 0 if main is None else count_matches(top[main], wanted)
    is_only_one = main is None and value_columns(top)
    return found if is_only_one or count_matches(found[1], wanted) > own else None


def _checked(grid: Grid, header: Header, line: int) -> Header:
    """The header, once each name is sure to stand above its own column."""
    body = [row for row in grid.cells.slice(header.data, TOP).rows() if any(row)]
    names = header.names[: reach(header.names)]
    is_comment = not header.cells
    separator = grid.separator or "\t"
    if not is_comment and lacks_row_names(names, body, separator, is_quoted=grid.is_quoted):
        grid.reading.note(
            f"{grid.source}: each row has one cell more than the header, so the first is its name"
        )
        return Header(["", *names], header.data, cells=header.cells)
    width = max(map(reach, body), default=len(names))
    if extent(names) > width and (separator == " " or is_comment):
        raise ValueError(
            f"{grid.source}, {grid.unit} {line}: there are {extent(names)} names for {width} "
            "columns; write each name as one word, or add --header 0 and use column1 and so on"
        )
    return header
