import pytest

from markovia.cli.tables.options import Reading
from markovia.cli.tables.reading import read_table


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    """Reads text or bytes as a file, with some of the command line's options."""

    def read(content, wanted=(), **options):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, wanted, Reading(**options, note=notes.append))

    return read
