"""What a log format has to supply, and reading a file with the format that recognises it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import ValidationError

from cachelab.core.call import Call
from cachelab.core.errors import InputError
from cachelab.core.registry import Registry
from cachelab.logs.decoding import wrong_shape
from cachelab.logs.log_file import LogFile, Skip
from cachelab.logs.tables.csv_files import possible_headers

_SPEAKS_OF_CALLS = re.compile(rb'"(usage\w*|messages|observations|resourceSpans|\w+_tokens)"')
_FIELD_NAME, _MOST_NAMED_FIELDS = re.compile(r"(?!\d)[\w.$@ -]{1,40}"), 30
# These may quote a line of a log, but are none.
_WRITTEN_BY_HAND = (".md", ".rst", ".html", ".py", ".sh", ".js", ".ts", ".yaml", ".yml", ".toml")


@dataclass(frozen=True)
class Reader:
    """A log format.

    `recognises` looks at `file.sample`, `file.head` or `file.has_keys(...)`, and must not raise on other formats.
    `read` yields the file's calls in order. A call without a `line` gets that of the record last handed out, and so
    does an InputError. Calls that share a `request_id` count once, so give the provider's response id if there is one.
    """

    recognises: Callable[[LogFile], bool]
    read: Callable[[LogFile], Iterable[Call]]
    # Higher is asked first. Users' readers come before all of ours.
    priority: int = 0
    # For a format that spreads one call over several files: from all its calls, those that remain.
    join: Callable[[list[Call]], list[Call]] | None = None
    # For a format that logs totals: from the calls of every format, those that remain.
    settle: Callable[[list[Call]], list[Call]] | None = None
    # Whether `read` returns `CallColumns`, which `bill` sums without making a Call of each row.
    gives_columns: bool = False
    # Whether each line stands alone, so that several cores can share one large file.
    reads_parts: bool = False


class FileCalls(NamedTuple):
    name: str
    # None for a file that was skipped.
    format: str | None
    # A list, or `CallColumns`.
    calls: Iterable[Call]
    skipped: list[Skip]
    remarks: set[str]


READERS: Registry[Reader] = Registry("reader", package="cachelab.logs.readers", attribute="READER")


def readers_in_order() -> dict[str, Reader]:
    added = READERS.added()
    names = sorted(READERS.names(), key=lambda name: (name not in added, -READERS[name].priority))
    return {name: READERS[name] for name in names}


def recognise(file: LogFile, readers: Mapping[str, Reader]) -> str | None:
    """The file's format. A file in none is counted as skipped."""
    try:
        if _may_be_a_log(file):
            for format, reader in readers.items():
                if reader.recognises(file):
                    return format
            # A damaged log must not pass for a stray file, nor a stray `tsconfig.json` for a damaged log.
            if file.is_document and not file.sample and _SPEAKS_OF_CALLS.search(file.head):
                next(file.records(object), None)
            if file.unwrap():
                return recognise(file, readers)
    except InputError as error:
        raise error.at(file.name) from None
    file.line = None
    if file.head or not file.skipped:
        file.skip("file in no known format" if file.head else "empty file", stray=True, fields=_field_names(file))
    return None


def _may_be_a_log(file: LogFile) -> bool:
    return bool(file.head) and not file.name.lower().endswith(_WRITTEN_BY_HAND)


def _field_names(file: LogFile) -> list[str]:
    """A line of prose may have commas too, but seldom only short words between them."""
    if not _may_be_a_log(file):
        return []
    headers = (header.names for header in possible_headers(file.head)[:1])
    names = list(file.sample[0]) if file.sample else next(headers, [])
    return names[:_MOST_NAMED_FIELDS] if all(map(_FIELD_NAME.fullmatch, filter(None, names))) else []


def read_as(file: LogFile, format: str | None) -> FileCalls:
    """The calls of a file that `recognise` has named. Each call, and any error, gets its file and line."""
    try:
        calls = READERS[format].read(file) if format else []
        if format and not READERS[format].gives_columns:
            calls = list(_placed(calls, file))
    except InputError as error:
        raise error.at(file.name, file.line) from None
    except ValidationError as error:
        raise wrong_shape(error).at(file.name, file.line) from None
    return FileCalls(file.name, format, calls, file.skipped, file.remarks)


def _placed(calls: Iterable[Call], file: LogFile) -> Iterator[Call]:
    for call in calls:
        call.file = call.file or file.name
        call.line = call.line or file.line
        yield call
