"""From files, folders and tables to calls, each counted once."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from math import inf
from typing import TYPE_CHECKING, Any, TypeAlias, Union, Unpack, cast

import numpy as np

from cachelab.core.call import Call
from cachelab.core.call_columns import CallColumns, ColumnsOfCalls
from cachelab.core.errors import InputError, option, unknown_name
from cachelab.core.files import PathArg
from cachelab.logs.cached_twice import with_cached_once
from cachelab.logs.copies import merge_copies
from cachelab.logs.finding import find_files
from cachelab.logs.log_file import ReadOptions, Skip
from cachelab.logs.many_files import read_files
from cachelab.logs.omitted_zeros import with_omitted_zeros
from cachelab.logs.options import LogOptions
from cachelab.logs.overlaps import cannot_repeat, drop_overlaps
from cachelab.logs.period_sums import without_summed_twice
from cachelab.logs.reader import FileCalls, read_as, readers_in_order, recognise
from cachelab.logs.repeats import without_repeats
from cachelab.logs.session_sums import drop_run_sums, drop_session_sums
from cachelab.logs.times import parse_end, parse_time, time_zone

if TYPE_CHECKING:
    import pandas as pd

LogSource: TypeAlias = Union[PathArg, Iterable[PathArg], Iterable[Call], "pd.DataFrame", "Log"]
Calls: TypeAlias = list[Call] | CallColumns

REPEATED = "repeat of a call that is already counted"
SUM_OF_CALLS = "row that is a sum of calls"


@dataclass
class Log:
    # In input order.
    calls: list[Call]
    # Each file that was read, and its format.
    files: dict[str, str] = field(default_factory=dict)
    skipped: list[Skip] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def without_sums(self) -> "Log":
        """This log less its rows that are sums of calls, which can be billed but not replayed. The notes count them."""
        calls = [call for call in self.calls if not call.is_aggregate]
        if not calls:
            raise InputError("the log holds sums of calls, and no single call", "`cachelab bill` reads those.")
        sums = [Skip(SUM_OF_CALLS, number=len(self.calls) - len(calls))] if len(calls) < len(self.calls) else []
        return replace(self, calls=calls, skipped=self.skipped + sums)

    def skip_counts(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for skip in self.skipped:
            counts[skip.reason] = counts.get(skip.reason, 0) + skip.number
        return counts

    def notes(self, places: bool = True) -> list[str]:
        """A line for each reason to skip, with its count and first place, then the readers' remarks."""
        first = {skip.reason: skip for skip in reversed(self.skipped)}
        lines = []
        for reason, count in self.skip_counts().items():
            file, line = first[reason].file, first[reason].line
            place = f" ({'first: ' if count > 1 else ''}{file}{f':{line}' if line else ''})" if file and places else ""
            lines.append(f"Skipped {count:,} {reason if count == 1 else _plural(reason)}{place}.")
        return lines + self.remarks

    def losses(self) -> list[str]:
        """The notes on damage, with which calls may have been lost."""
        return Log([], skipped=[skip for skip in self.skipped if skip.is_loss]).notes()

    def __repr__(self) -> str:
        return f"<Log of {len(self.calls):,} calls from {len(self.files):,} files>"


def read_log(source: LogSource, *, prompts: bool = True, **log_options: Unpack[LogOptions]) -> Log:
    """The calls in a path, several paths, a DataFrame of usage, or Calls. A log without calls is an InputError.

    `prompts=False` is faster when only usage is wanted.
    """
    calls, log = _read(source, prompts, log_options)
    return replace(log, calls=list(calls))


def read_columns(source: LogSource, **log_options: Unpack[LogOptions]) -> tuple[CallColumns, Log]:
    """As `read_log` without prompts, but the calls come as columns, beside a log that holds only the notes."""
    return _read(source, False, log_options)


def _read(source: LogSource, prompts: bool, given: LogOptions) -> tuple[CallColumns, Log]:
    for name in given.keys() - LogOptions.__annotations__.keys():
        raise unknown_name("option", name, LogOptions.__annotations__)
    tz, columns = time_zone(given.get("tz")), dict(given.get("columns") or {})
    start, end = parse_time(given.get("since"), tz), parse_end(given.get("until"), tz)
    found, log = _read_source(source, ReadOptions(prompts, tz, given.get("strict", False), columns))
    calls = found if isinstance(found, CallColumns) else ColumnsOfCalls(found)
    is_new = log.files and not isinstance(source, Log)
    for mend in (with_omitted_zeros, with_cached_once, without_summed_twice) if is_new else ():
        calls, remarks = mend(calls)
        log.remarks = log.remarks + remarks
    if has_period := len(calls) and (start is not None or end is not None):
        calls = _within(calls, log, start or 0, inf if end is None else end)
    if not len(calls):
        remedy = f"Widen {option('since')} and {option('until')}." if has_period else _how_to_get_calls(log)
        raise InputError("no usable calls were found", " ".join([*log.notes(), remedy]))
    if model := given.get("default_model"):
        calls = calls.with_columns(model=calls["model"].map(lambda name: name or model))
    return calls, log


def _read_source(source: LogSource, options: ReadOptions) -> tuple[Calls, Log]:
    if isinstance(source, Log):
        return source.calls, replace(source, calls=[], skipped=list(source.skipped))
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        from cachelab.logs.tables.frames import FrameFile, table_readers

        file = FrameFile(source, options)
        return _gather([read_as(file, recognise(file, table_readers()))], Log([]))
    is_several = isinstance(source, Iterable) and not isinstance(source, str)
    items: list[Any] = list(cast(Iterable[Any], source)) if is_several else [source]
    if all(isinstance(item, Call) for item in items):
        return items, Log([])
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise InputError("this is not a log", "Give a path, several paths, a DataFrame or a list of Calls.")
    log = Log([])
    return _gather(read_files(find_files(items, log.skipped), options), log)


def _gather(results: Iterable[FileCalls], log: Log) -> tuple[Calls, Log]:
    read: dict[str, Iterable[Call]] = {}
    remarks: dict[str, set[str]] = {}
    for name, format, calls, skipped, file_remarks in results:
        if format:
            log.files[name] = format
            read[name] = calls
        log.skipped += skipped
        remarks[name] = file_remarks
    tables = [calls for calls in read.values() if isinstance(calls, CallColumns)]
    if tables and len(tables) == len(read) and cannot_repeat(tables):
        log.remarks = sorted(set().union(*remarks.values()))
        return CallColumns.joined(tables), log
    by_file = {name: list(calls) for name, calls in read.items()}
    dropped = _combine(by_file, log.files)
    found = dropped + _count(by_file)
    # How a table was read does not matter once all its rows have been dropped.
    dropped_tables = {
        name for name, format in log.files.items() if format == "table" and read[name] and not by_file[name]
    }
    log.remarks = sorted(set().union(*(each for name, each in remarks.items() if name not in dropped_tables)))
    log.remarks += drop_overlaps(by_file)
    calls = without_repeats(call for calls in by_file.values() for call in calls)
    if found > len(calls):
        log.skipped.append(Skip(REPEATED, number=found - len(calls)))
    return calls, log


def _count(by_file: dict[str, list[Call]]) -> int:
    return sum(map(len, by_file.values()))


def _combine(by_file: dict[str, list[Call]], formats: dict[str, str]) -> int:
    """Joins each format's files, then takes out what another format has too. Returns how many calls that was."""
    readers = {format: reader for format, reader in readers_in_order().items() if format in formats.values()}
    for format, reader in readers.items():
        _apply(reader.join, by_file, [name for name in by_file if formats[name] == format])
    found = _count(by_file)
    _drop_saved_rows(by_file, formats)
    drop_session_sums(by_file, formats)
    merge_copies(by_file, formats, list(readers))
    drop_run_sums(by_file, formats)
    dropped = found - _count(by_file)
    for reader in readers.values():
        _apply(reader.settle, by_file, list(by_file))
    return dropped


def _apply(step: Callable[[list[Call]], list[Call]] | None, by_file: dict[str, list[Call]], names: list[str]) -> None:
    if step:
        calls = step([call for name in names for call in by_file[name]])
        by_file.update({name: [] for name in names})
        for call in calls:
            by_file[call.file if call.file in by_file else names[0]].append(call)


def _drop_saved_rows(by_file: dict[str, list[Call]], formats: dict[str, str]) -> None:
    """The rows of a saved ledger whose own source was read too."""
    if ledgers := [name for name, format in formats.items() if format == "ledger"]:
        sources = {os.path.realpath(name) for name in formats.keys() - ledgers}
        for name in ledgers:
            read_too = {
                file for file in {call.file for call in by_file[name]} if os.path.realpath(file or "") in sources
            }
            by_file[name] = [call for call in by_file[name] if call.file not in read_too]


def _within(calls: CallColumns, log: Log, start: float, end: float) -> CallColumns:
    times = calls["started_at"]
    inside, undated = (times >= start) & (times < end), np.isnan(times)
    left_out = {"call outside the period": ~inside & ~undated, "call without a date": undated}
    log.skipped += [Skip(reason, number=int(rows.sum())) for reason, rows in left_out.items() if rows.any()]
    return calls.take(inside)


def _plural(reason: str) -> str:
    """A reason to skip names what was skipped: "line that is not a JSON record"."""
    several = re.sub(
        r"\b(line|file|folder|row|record|call|request|message|answer|repeat|end)\b", r"\1s", reason, count=1
    )
    return re.sub(r"^(\w+) that is ", r"\1 that are ", several).replace(" its own", " their own")


def _how_to_get_calls(log: Log) -> str:
    if log.files:
        return f"The files were read as {', '.join(sorted(set(log.files.values())))}, but hold none."
    example = option("columns", {"input_tokens": "NAME", "model": "NAME"})
    fields = next((f"The file has {', '.join(skip.fields)}. " for skip in log.skipped if skip.fields), "")
    return (
        f"For a table of usage, name its columns, as in {example}. {fields}"
        f"The known formats are {', '.join(sorted(readers_in_order()))}."
    )
