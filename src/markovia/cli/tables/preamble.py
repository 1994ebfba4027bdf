"""Read what stands above the data of a grid: titles, comments, and a header of any height."""

from collections.abc import Collection, Sequence

from markovia.cli.tables import comments, conventions
from markovia.cli.tables.grid import Grid, Header
from markovia.cli.tables.header import TOP, find_header, first_data_row, has_row_names
from markovia.cli.tables.levels import column_names, header_rows
from markovia.cli.tables.names import Row, count_matches
from markovia.cli.tables.shapes import extent, reach, usual_rows, value_columns


def read_header(grid: Grid, wanted: Collection[str]) -> Header:
    """The names of the columns, and where the data begin."""
    line = grid.reading.header
    if line == 0:
        return _without_names(grid, grid.cells.head(TOP).rows())
    if line and (header := _on_line(grid, line, wanted)):
        return header
    if grid.reading.insists_on("header"):
        raise ValueError(f"{grid.source} has no names in {grid.unit} {line}; correct --header")
    return _found(grid, wanted)


def _found(grid: Grid, wanted: Collection[str]) -> Header:
    """The header in an ordinary row, or else in a comment above the data."""
    top = grid.cells.head(TOP).rows()
    if conventions.is_conllu(top) or not (usual := usual_rows(top)):
        return _without_names(grid, top)
    main = find_header(top, wanted)
    matches = 0 if main is None else count_matches(top[main], wanted)

    above = {line: text for line, text in grid.comments.items() if line < grid.lines[usual[0]]}
    if comment := comments.header_among(above, reach(top[usual[0]]), _separator(grid), wanted):
        is_needed = main is None and value_columns(top)
        if is_needed or count_matches(comment.cells, wanted) > matches:
            return _from_comment(grid, *comment)
    if main is None:
        return _without_names(grid, top)

    if not matches and not value_columns(top[main + 1 :][:20]):
        grid.reading.note(
            f"{grid.source}: took {', '.join(filter(None, top[main]))!r:.60} for the header; "
            "if it is data, add --header 0"
        )
    return _from_rows(grid, 0, top, main)


def _on_line(grid: Grid, line: int, wanted: Collection[str]) -> Header | None:
    """The header that `--header` names. One that a model remembers must have a wanted name."""
    start = int(grid.lines.search_sorted(line))
    top = grid.cells.slice(start, TOP).rows()
    if line in grid.comments:
        width = max(map(reach, top), default=0)
        named = {line: grid.comments[line]}
        comment = comments.header_among(named, width, _separator(grid), wanted)
        return comment and _from_comment(grid, *comment)
    if not top or grid.lines[start] != line or not any(top[0]):
        return None
    if not grid.reading.insists_on("header") and wanted and not count_matches(top[0], wanted):
        return None
    return _from_rows(grid, start, top, 0)


def _from_comment(grid: Grid, line: int, names: Row) -> Header:
    return _checked(grid, Header(names, int(grid.lines.search_sorted(line))), line)


def _from_rows(grid: Grid, start: int, top: Sequence[Row], main: int) -> Header:
    """`top` holds the rows of the grid from `start` on, and `main` counts among those."""
    # What `--missing` names is data, however much it looks like a unit.
    missing = grid.reading.missing
    plain = [["NA" if cell in missing else cell for cell in row] for row in top] if missing else top
    levels = header_rows(plain, main)
    names, aliases = column_names(top[levels.start : levels.stop], main - levels.start)
    names[0] = names[0] and comments.without_mark(names[0])
    if levels[-1] > main:
        grid.skip(start + main + 1, "a further row of the header")
    header = Header(names, start + levels.stop, aliases, top[main])
    return _checked(grid, header, grid.lines[start + main])


def _without_names(grid: Grid, top: Sequence[Row]) -> Header:
    data = first_data_row(top)
    if titles := [index for index in range(data) if any(top[index])]:
        grid.skip(titles[0], f"what stands above the data, which begin at {grid.place(data)}")
    return Header([""] * grid.cells.width, data)


def _separator(grid: Grid) -> str:
    """The grid's separator. A workbook has none, and is treated like tab-separated text."""
    return grid.separator or "\t"


def _checked(grid: Grid, header: Header, line: int) -> Header:
    """The header, after checking that its names line up with the columns."""
    body = [row for row in grid.cells.slice(header.data, TOP).rows() if any(row)]
    names = header.names[: reach(header.names)]
    is_comment = not header.cells
    separator = _separator(grid)
    if not is_comment and has_row_names(names, body, separator, is_quoted=grid.is_quoted):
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
