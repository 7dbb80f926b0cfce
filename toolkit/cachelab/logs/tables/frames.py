"""DataFrames and Parquet files as tables. Only these need pandas."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
from msgspec import to_builtins

from cachelab.core.columns import Coded
from cachelab.core.errors import InputError
from cachelab.core.sdk_objects import fields_of
from cachelab.logs.log_file import LogFile, ReadOptions
from cachelab.logs.reader import READERS, Reader
from cachelab.logs.tables.arrow_columns import without_long_cells
from cachelab.logs.tables.cells import short_cell
from cachelab.logs.tables.csv_files import column_key
from cachelab.logs.tables.table import Table

_SAMPLE_ROWS = 1000


class FrameFile(LogFile):
    """A DataFrame, which the readers of tables take for a Parquet file that is already in memory."""

    def __init__(self, frame: pd.DataFrame, options: ReadOptions) -> None:
        super().__init__("DataFrame", options)
        self.frame = frame if frame.index.names == [None] else frame.reset_index(allow_duplicates=True)
        self.head = b"PAR1"


def table_readers() -> dict[str, Reader]:
    names = ("ledger", "anthropic_console", "copilot_report", "cursor", "deepseek", "openrouter", "table")
    return {name: READERS[name] for name in names}


def first_cells(file: LogFile) -> dict[str, Any]:
    """Each column's name, and its first cell that is not empty if that may be an object."""
    frame = _frame_of(file, _SAMPLE_ROWS)
    return {
        str(name): _plain(cells.iloc[known.argmax()])
        if cells.dtype.kind == "O" and (known := cells.notna()).any()
        else None
        for name, cells in frame.items()
    }


def frame_records(file: LogFile) -> Iterator[dict[str, Any]]:
    frame = _frame_of(file)
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    for file.line, row in enumerate(rows, 1):
        yield dict(zip(map(str, frame.columns), map(_plain, row), strict=True))


def _plain(cell: Any) -> Any:
    """A cell may be an SDK's object, or hold NumPy's arrays."""

    def unpack(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return fields_of(value) if hasattr(value, "model_dump") else None

    if pd.api.types.is_scalar(cell):
        return cell
    with suppress(TypeError, RecursionError):
        return None if isinstance(cell, list | np.ndarray) else to_builtins(cell, enc_hook=unpack, str_keys=True)
    return None


def frame_table(file: LogFile) -> Table:
    frame = _frame_of(file)
    columns = {column_key(name): _cells(values) for name, values in frame.items()}
    return Table(file, columns, np.arange(1.0, len(frame) + 1))


def _frame_of(file: LogFile, parquet_rows: int | None = None) -> pd.DataFrame:
    if isinstance(file, FrameFile):
        return file.frame
    with file.open() as stream:
        try:
            parquet = pyarrow.parquet.ParquetFile(stream)
            batches = islice(parquet.iter_batches(parquet_rows), 1) if parquet_rows else parquet.iter_batches()
            table = pyarrow.Table.from_batches(batches, parquet.schema_arrow)
        except (pyarrow.ArrowException, OSError):
            raise InputError("the Parquet file is damaged", "Export it again.", file.name) from None
    # Extra billed steps are a list inside the usage, which no flat column can hold.
    if "iterations" in str(table.schema):
        return pd.DataFrame(table.to_pylist())
    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return cast(pd.DataFrame, table.to_pandas(ignore_metadata=True))


def _cells(values: "pd.Series[Any]") -> Any:
    if values.dtype.kind in "iufM" or isinstance(values.dtype, pd.StringDtype):
        cells = pyarrow.table({"cells": values}).column(0)
        return cells if values.dtype.kind in "iufM" else without_long_cells(cells)
    known = values.astype(object).where(values.notna(), None)
    return Coded.of([short_cell(cell) if pd.api.types.is_scalar(cell) else None for cell in known])
