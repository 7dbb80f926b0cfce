"""CSV as spreadsheets save it: any common separator, a title above the header, empty rows."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from cachelab.core.errors import InputError
from cachelab.logs.log_file import MAX_RECORD_BYTES, LogFile
from cachelab.logs.opening import encoding_of
from cachelab.logs.tables.cells import CURRENCY_SIGN, LONGEST_CELL, short_cell

if TYPE_CHECKING:
    from cachelab.logs.tables.table import Table

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20
_BLOCK_BYTES = 16 << 20
_CHUNK_ROWS = 4096
# A header is first read as UTF-8, which garbles the sign in a Windows code page.
_OTHER_CURRENCY = re.compile(rf"(?<=[( \[])({CURRENCY_SIGN}|\ufffd+)(?=[)\]]|$)")


class Header(NamedTuple):
    separator: str
    # As `column_key` spells them.
    names: list[str]
    # The rest of the file's head.
    text_below: str

    def first_rows(self) -> list[dict[str, str]]:
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(self.text_below, newline=""), delimiter=self.separator, skipinitialspace=True)
            return [dict(zip(self.names, cells, strict=False)) for cells in rows]
        return []


@lru_cache(maxsize=4096)
def column_key(name: object) -> str:
    """`Input Tokens`, `input-tokens` and `input.tokens` are one name. A cost in euros is not named `cost`."""
    return re.sub(r"[\W_]+", "_", _OTHER_CURRENCY.sub("other_currency", str(name).lower())).strip("_")


def csv_header(file: LogFile, fits: Callable[[set[str]], bool]) -> Header | None:
    """The first line whose cells `fits` accepts as column names."""
    return next((header for header in possible_headers(file.head) if fits(set(header.names))), None)


@lru_cache(maxsize=1)
def possible_headers(head: bytes) -> list[Header]:
    if head.startswith((b"{", b"[")):
        return []
    text = head.decode(errors="replace")
    return [
        Header(separator, list(map(column_key, next(csv.reader([line[0]], delimiter=separator)))), text[line.end() :])
        for line in islice(re.finditer(r"[^\r\n]+", text), _MOST_TITLE_LINES)
        for separator in _SEPARATORS
        if separator in line[0] and "\0" not in text[: line.end()]
    ]


def csv_rows(file: LogFile, header: Header) -> Iterator[list[str]]:
    """The rows under the header, each with a cell for every name. `file.line` follows along."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    width, encoding = len(header.names), _encoding(file)
    with file.open() as stream, io.TextIOWrapper(stream, encoding, errors="replace", newline="") as lines:
        try:
            heading, end = _pass_header(lines, header)
            first = end
            rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
            for cells in rows:
                file.line, end = end + 1, first + rows.line_num
                if not any(cells) or (cells[1:] == heading[1:] and cells[0].lstrip("\ufeff") == heading[0]):
                    continue
                if len(cells) == width or _is_whole(file, cells, width):
                    yield cells
        except csv.Error as error:
            if end + 1 == _unended_line(file):
                file.line = end + 1
                file.skip("torn last line", damage=True)
                return
            raise InputError(f"not valid CSV ({error})", "Check the row's quotes.", file.name, end + 1) from None


def csv_records(file: LogFile, header: Header) -> Iterator[dict[str, Any]]:
    for cells in csv_rows(file, header):
        yield {name: cell for name, cell in zip(header.names, cells, strict=True) if cell not in ("", "null")}


def csv_table(file: LogFile, header: Header, whole: Container[str] = ()) -> "Table":
    """Long cells are kept only in the `whole` columns."""
    names = header.names
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise InputError(f"two columns are named {twice}", "Rename one of them.")
    table = (_regular_table(file, header, whole) if file.is_large else None) or _table_by_rows(file, header, whole)
    table.columns.pop("", None)
    _remark_on_cut_number(table, names[-1])
    return table


def _regular_table(file: LogFile, header: Header, whole: Container[str]) -> "Table | None":
    import numpy as np

    from cachelab.logs.tables.arrow_columns import csv_columns, has_header_or_blank
    from cachelab.logs.tables.table import Table

    with file.open() as stream:
        heading, line = _pass_header((line.decode(errors="replace") for line in stream), header)
        columns = csv_columns(_blocks(stream, _BLOCK_BYTES), header.separator, header.names, whole) if line else None
    if not columns or has_header_or_blank(columns, heading):
        return None
    return Table(
        file, dict(zip(header.names, columns, strict=True)), np.arange(len(columns[0]), dtype=float) + (line + 1)
    )


def _table_by_rows(file: LogFile, header: Header, whole: Container[str]) -> "Table":
    from cachelab.core.columns import Coded, floats_of
    from cachelab.logs.tables.table import Table

    columns: list[list[object]] = [[] for _ in header.names]
    lines: list[int | None] = []
    rows = ((*row, file.line) for row in csv_rows(file, header))
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        *cells_by_column, chunk_lines = zip(*chunk, strict=True)
        lines += chunk_lines
        for name, column, cells in zip(header.names, columns, cells_by_column, strict=True):
            has_text = name not in whole and max(map(len, cells)) > LONGEST_CELL
            # Equal cells share one string, which keeps a large table in a fraction of the memory.
            shared: dict[str, str] = {}
            column += map(short_cell, cells) if has_text else map(shared.setdefault, cells, cells)
    return Table(file, dict(zip(header.names, map(Coded.of, columns), strict=True)), floats_of(lines))


def _remark_on_cut_number(table: "Table", name: str) -> None:
    """A file that is still being written can end inside its last number, which leaves a row that looks whole."""
    cells = table.last_texts(name, 20) if name.endswith("tokens") and len(table) > 1 else []
    lengths = [len(cell) for cell in cells if cell and cell != "0"]
    if len(lengths) > 1 and len(cells[-1] or "") < min(lengths[:-1]) and _unended_line(table.file) == table.lines[-1]:
        table.file.remarks.add(
            f"The last row of {table.file.path.name} may be cut short: it has no line break, and its {name} "
            "has fewer digits than the rows above. It is counted as it stands."
        )


def _encoding(file: LogFile) -> str:
    with file.open() as stream:
        for block in _blocks(stream, 1 << 20):
            try:
                block.decode()
            except UnicodeDecodeError as error:
                # A file may be cut inside its last character.
                if error.end < len(block):
                    return encoding_of(block[block.rfind(b"\n", 0, error.start) + 1 :][: 1 << 14])
    return "utf-8"


def _blocks(stream: BinaryIO, size: int) -> Iterator[bytes]:
    """Whole lines, about `size` bytes at a time."""
    while block := stream.read(size):
        yield block if block.endswith(b"\n") else block + stream.readline(MAX_RECORD_BYTES)


def _pass_header(lines: Iterator[str], header: Header) -> tuple[list[str], int]:
    """The header's cells, since joined exports repeat them, and its line."""
    for number, line in enumerate(lines, 1):
        if "\r" in line.rstrip():
            break
        cells = next(csv.reader([line], delimiter=header.separator, skipinitialspace=True), [])
        # A name with accents may have been decoded in another way when the header was found.
        if len(cells) == len(header.names) and all(
            column_key(cell) == name or not cell.isascii() for cell, name in zip(cells, header.names, strict=True)
        ):
            return cells, number
    return [], 0


def _is_whole(file: LogFile, cells: list[str], width: int) -> bool:
    """For a row that has more or fewer cells than the header. Empty cells at its end are added or dropped."""
    if not any(cell.strip() for cell in cells):
        return False
    if len(cells) == 1 or cells[0].startswith("#") or not any(re.fullmatch(r"[\d.,\s]*\d\s*", cell) for cell in cells):
        file.skip("line that is not a row of the table", stray=True)
        return False
    if any(cell.strip() for cell in cells[width:]):
        raise InputError(f"the row has {len(cells)} cells, and the header {width}", "Quote cells that hold separators.")
    if len(cells) < width and file.line == _unended_line(file):
        file.skip("torn last line", damage=True)
        return False
    cells[:] = (cells + [""] * width)[:width]
    return True


@lru_cache(maxsize=1)
def _unended_line(file: LogFile) -> int | None:
    with file.open() as stream:
        return next((number for number, line in enumerate(stream, 1) if not line.endswith((b"\n", b"\r"))), None)
