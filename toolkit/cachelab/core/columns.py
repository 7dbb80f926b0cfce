"""Columns of many calls, in NumPy alone: numbers are floats with NaN for unknown, and all else is `Coded`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Rows: TypeAlias = slice | Indices | NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Coded:
    """Each row's position among a few values, so that work on a value is done once. None is missing."""

    codes: Indices
    # After `map` or a choice of rows, some may be equal or unused.
    values: Sequence[Any]

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Coded":
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        if len(places) == 1:
            return cls.constant(cells[0], len(cells))
        return cls(np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)), list(places))

    @classmethod
    def of_shared(cls, cells: Sequence[Any]) -> "Coded":
        """For cells that cannot be hashed, but are mostly the same few objects."""
        identities = list(map(id, cells))
        return cls.of(identities).map(dict(zip(identities, cells, strict=True)).__getitem__)

    @classmethod
    def of_integers(cls, cells: NDArray[Any]) -> "Coded":
        low, high = (int(cells.min()), int(cells.max())) if len(cells) else (0, -1)
        if high - low > 4 * len(cells) or high < low:
            values, codes = np.unique(cells, return_inverse=True)
            return cls(codes, values.tolist())
        # Marking what occurs is several times faster than sorting.
        offsets, occurs = cells - low, np.zeros(high - low + 1, dtype=bool)
        occurs[offsets] = True
        return cls((np.cumsum(occurs) - 1)[offsets], (np.flatnonzero(occurs) + low).tolist())

    @classmethod
    def constant(cls, value: Any, size: int) -> "Coded":
        return cls(np.broadcast_to(np.intp(0), size), [value])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Rows) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def map(self, convert: Callable[[Any], Any]) -> "Coded":
        return Coded(self.codes, list(map(convert, self.values)))

    def compacted(self) -> "Coded":
        """Without the values that no row has."""
        return Coded.of_integers(self.codes).map(self.values.__getitem__)

    def toset(self) -> set[Any]:
        """The values that some row has."""
        return set(self.compacted().values)

    def distinct(self) -> "Coded":
        """With one code for equal values."""
        return Coded.of(self.values)[self.codes]

    def where(self, test: Callable[[Any], object]) -> NDArray[np.bool_]:
        return np.array([bool(test(value)) for value in self.values], dtype=bool)[self.codes]

    def floats(self) -> Floats:
        return np.array(self.values, dtype=np.float64)[self.codes]

    def tolist(self) -> list[Any]:
        return list(map(self.values.__getitem__, self.codes.tolist()))


Column: TypeAlias = Floats | Coded


def combined(first: Coded, *others: Coded) -> Coded:
    """The tuples of values that occur together in a row."""
    together = Coded.constant((), len(first))
    for column in (first, *others):
        width = len(column.values)
        pairs = together if width == 1 else Coded.of_integers(together.codes * width + column.codes)
        keys = range(len(together.values)) if width == 1 else pairs.values
        together = Coded(pairs.codes, [(*together.values[key // width], column.values[key % width]) for key in keys])
    return together


def concatenated(parts: Sequence[Any]) -> Column:
    if not isinstance(parts[0], Coded):
        return np.concatenate(parts)
    starts = np.cumsum([0, *(len(part.values) for part in parts)])
    codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=False)])
    return Coded(codes, [value for part in parts for value in part.values])


def floats_of(cells: Iterable[float | None]) -> Floats:
    return np.fromiter(cells, np.float64)


def or_none(numbers: Floats, kind: type = float) -> list[Any]:
    """A list of `kind`, with None for NaN."""
    missing = np.isnan(numbers)
    known: NDArray[Any] = np.where(missing, 0, numbers).astype(kind)
    return list(np.where(missing, np.array(None), known.astype(object)).tolist() if missing.any() else known.tolist())


def or_zero(numbers: Floats) -> Floats:
    """For counts that are never negative. It is several times faster than `nan_to_num`."""
    return np.fmax(numbers, 0.0)


def numbers_in(table: Any, name: str, default: float = np.nan) -> Floats:
    """A column of a DataFrame, or of any table of our own columns."""
    if name not in table:
        return np.full(len(table), default)
    column = table[name]
    return column if isinstance(column, np.ndarray) else column.to_numpy(dtype=np.float64, na_value=np.nan)


def coded_in(table: Any, name: str) -> Coded:
    if name not in table:
        return Coded.constant(None, len(table))
    if isinstance(column := table[name], Coded):
        return column
    codes, values = column.factorize()
    return Coded(codes + 1, [None, *values])


def seconds_in(table: Any, name: str) -> Floats:
    """Times, as seconds since the epoch."""
    if name not in table or isinstance(table[name], np.ndarray):
        return numbers_in(table, name)
    import pandas as pd

    moments = pd.to_datetime(table[name], utc=True, cache=False).dt.tz_localize(None).to_numpy()
    return np.asarray((moments - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
