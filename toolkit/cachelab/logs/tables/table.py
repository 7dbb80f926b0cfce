"""A table's columns as counts, dollars, times and text, and the rows that are not calls."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from cachelab.core.columns import Coded, Floats
from cachelab.core.errors import InputError
from cachelab.core.usage import MAX_TOKENS
from cachelab.logs.log_file import LogFile
from cachelab.logs.tables.cells import as_amount, as_count, as_text, as_time, is_day_first

_TOTAL = re.compile(
    r"(.*\s)?(sub-?)?(totals?|sum|summe|gesamt\w*|ergebnis|average|mean)(\W.*)?|.*[合总總小][计計]", re.IGNORECASE
)
_ALL_MODELS = ("all", "all models", "overall")


@dataclass
class Table:
    file: LogFile
    # By `column_key`. Each is `Coded` or, in a large table, an Arrow array.
    columns: dict[str, Any]
    lines: Floats

    def __len__(self) -> int:
        return len(self.lines)

    def cells(self, name: str | None) -> Coded:
        if name is None or name not in self.columns:
            return Coded.constant(None, len(self))
        if not isinstance(self.columns[name], Coded):
            from cachelab.logs.tables.arrow_columns import coded

            self.columns[name] = coded(self.columns[name])
        return cast(Coded, self.columns[name])

    def texts(self, name: str | None) -> Coded:
        return self._each(name, as_text)

    def counts(self, name: str | None) -> Floats:
        counts = self._at_once(name, "numbers", True)
        if counts is None or ((counts < 0) | (counts > MAX_TOKENS) | (counts > np.floor(counts))).any():
            convert = (lambda cell: as_count(cell.strip()[:-4])) if self._has_three_decimals(name) else as_count
            return self._each(name, convert).floats()
        return counts

    def amounts(self, name: str | None) -> Floats:
        amounts = self._at_once(name, "numbers")
        return self._each(name, as_amount).floats() if amounts is None else amounts

    def times(self, name: str | None, tz: tzinfo) -> Floats:
        if (times := self._at_once(name, "epoch_seconds", tz)) is not None:
            return times
        times = self._each(name, partial(as_time, tz=tz, day_first=is_day_first(self.cells(name).values))).floats()
        # A trace's own clock starts near 0. 46377 is a spreadsheet's day, and 261221 and 202612 are short dates.
        least = np.fmin.reduce(times, initial=np.inf)
        if 30_000 <= least < 70_000 or (200_101 <= least <= 391_231 and not (times % 1 > 0).any()):
            problem = f"column {name}: {least:g} may be seconds, a spreadsheet's days or a short date"
            raise self.error_at(times == least, problem, "Write it like 2027-01-31T09:30:00Z.")
        return times

    def is_known_to_differ(self, name: str | None) -> bool:
        column = self.columns.get(name or "")
        return column is None or (not isinstance(column, Coded) and len(column.unique()) == len(column))

    def first_text(self, name: str) -> str:
        """The first cell that is not empty, if one of the first hundred is not."""
        rows = np.arange(min(100, len(self)))
        return next(filter(None, self._some([name], rows).texts(name).tolist()), "")

    def last_texts(self, name: str, count: int) -> list[str | None]:
        return self._some([name], np.arange(max(0, len(self) - count), len(self))).texts(name).tolist()

    def drop_totals(self, model_column: str | None, input_column: str | None = None) -> None:
        """A spreadsheet's totals and subtotals would double the bill. They name no model, and say what they are."""
        models = self.texts(model_column)
        unnamed = np.flatnonzero(models.where(lambda model: not model or _TOTAL.fullmatch(model)))
        # Where no row names a model, only the first column is searched.
        names = list(self.columns)[: 1 if len(unnamed) == len(self) else None] if len(unnamed) else []
        some = self._some(names, unnamed)
        is_total = models.where(lambda model: (model or "").lower() in _ALL_MODELS)
        # Where every row is for all models, none repeats another.
        is_total &= not is_total.all()
        for name in names:
            is_total[unnamed] |= some.cells(name).where(
                lambda cell: type(cell) is str and _TOTAL.fullmatch(cell.strip())
            )
        self.drop_rows(is_total, "row of totals")
        if input_column and len(self) > 2 and len(unnamed) == 1 and not is_total.any():
            tokens = self.counts(input_column)
            is_total[unnamed] = tokens[unnamed] * 2 == np.nansum(tokens)
            self.drop_rows(is_total, "row of totals")

    def drop_rows(self, unwanted: NDArray[np.bool_], reason: str | None) -> None:
        """With a reason, the rows are counted as skipped."""
        if not unwanted.any():
            return
        for line in self.lines[unwanted].tolist() if reason else ():
            self.file.line = int(line)
            self.file.skip(reason or "")
        kept = self._some(list(self.columns), np.flatnonzero(~unwanted))
        self.columns, self.lines, self.file.line = kept.columns, kept.lines, None

    def error_at(self, rows: NDArray[np.bool_], problem: str, remedy: str | None) -> InputError:
        return InputError(problem, remedy, self.file.name, int(self.lines[rows.argmax()]))

    def _has_three_decimals(self, name: str | None) -> bool:
        """Whether 10.000 is ten in this column: all its cells end so, and the table has a cell such as 0.000."""
        cells = [str(cell).strip() for cell in self.cells(name).values if cell]
        if not cells or (ending := cells[0][-4:]) not in (".000", ",000") or any(c[-4:] != ending for c in cells):
            return False
        never_grouped = re.compile(rf"\s*(0|\d{{4,}}){re.escape(ending)}\s*")
        return any(never_grouped.fullmatch(str(cell)) for each in self.columns for cell in self.cells(each).values)

    def only(self, rows: NDArray[np.bool_]) -> "Table":
        """These rows, without the columns in which they have nothing."""
        some = self._some(list(self.columns), np.flatnonzero(rows))
        some.columns = {name: some.cells(name) for name in list(some.columns) if any(some.texts(name).values)}
        return some

    def _some(self, names: list[str], rows: NDArray[np.intp]) -> "Table":
        return Table(self.file, {name: _rows_of(self.columns[name], rows) for name in names}, self.lines[rows])

    def _at_once(self, name: str | None, function: str, *arguments: object) -> Floats | None:
        if name is None or name not in self.columns:
            return np.broadcast_to(np.nan, len(self))
        if isinstance(self.columns[name], Coded):
            return None
        from cachelab.logs.tables import arrow_columns

        values: Floats | None = getattr(arrow_columns, function)(self.columns[name], *arguments)
        return values

    def _each(self, name: str | None, convert: Callable[[Any], object]) -> Coded:
        cells, values = self.cells(name), list[object]()
        try:
            for cell in cells.values:
                values.append(None if cell is None else convert(cell))
        except InputError as error:
            raise self.error_at(cells.codes == len(values), f"column {name}: {error.problem}", error.remedy) from None
        return Coded(cells.codes, values)


def _rows_of(column: Any, rows: NDArray[np.intp]) -> Any:
    """Values that no row has any more are dropped, so that they cause no error."""
    if not isinstance(column, Coded):
        # A slice spares Arrow the import of pandas, which it makes to convert an array.
        is_run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        return column.slice(int(rows[0]), len(rows)) if is_run else column.take(rows)
    return column[rows].compacted()
