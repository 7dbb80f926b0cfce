"""One file of a log, as readers see it: decompressed, as JSON lines or one JSON document."""

import io
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import cached_property, partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar, cast

from msgspec import Raw

from cachelab.core.errors import InputError, option
from cachelab.logs.decoding import DECODING_ERRORS, NotJson, decode, decoder_for, whole_records_in
from cachelab.logs.opening import COMPRESSED, WIDE_TEXT, Decompressed, encoding_of
from cachelab.logs.times import parse_time
from cachelab.wire.bodies import BodyParser

Record = TypeVar("Record")

MAX_RECORD_BYTES = 1 << 30
_BUFFER_BYTES = 1 << 18
_SMALL_FILE_BYTES = 1 << 19
_HEAD_BYTES = 1 << 14
_SAMPLE_RECORDS = 12
_EARLY_END = "end of a compressed file, which is cut short or still being written"
# An array of objects or an indented one, or a first line that leaves an object open and a second with a key.
_DOCUMENT = re.compile(rb'\[\s*[{\]\n]|\{[^\n]*+(?<!\})(?<!\}\r)\s+"')
_JSON_BETWEEN_RECORDS = b" \t\r\n,\0\x1e"
# Where APIs and database clients put the records of a page, and agents those of a run.
_WRAPPERS = (
    "data", "results", "result", "rows", "records", "items", "value", "logs", "calls", "runs", "traces", "messages",
    "history", "events", "steps", "usageEventsDisplay", "usageEvents",
)  # fmt: skip


class Skip(NamedTuple):
    """Something in a log that did not become a call."""

    reason: str
    file: str | None = None
    line: int | None = None
    number: int = 1
    # Whether calls may have been lost with it.
    is_loss: bool = False
    # Of a file in no known format, its columns or fields.
    fields: tuple[str, ...] = ()


class NeedsWholeFile(Exception):
    """Raised while reading a part of a file, on finding a line that means nothing without the lines before it."""


@dataclass
class ReadOptions:
    """What all the files of one log share."""

    prompts: bool = True
    tz: tzinfo = UTC
    strict: bool = False
    # Our name for a column -> the table's own.
    columns: Mapping[str, str] = field(default_factory=dict)
    bodies: BodyParser = field(default_factory=BodyParser)

    @property
    def names_counts(self) -> bool:
        """Whether the user has chosen a column of token counts, which then holds for every row."""
        return any(ours.endswith("_tokens") for ours in self.columns)


class LogFile:
    def __init__(self, name: str, options: ReadOptions, stored_at: str | None = None, part: range | None = None):
        """`stored_at` is a copy of a pipe, or of a file in an archive. `part` is the bytes that `records` reads."""
        self.name, self.options, self.part = name, options, part
        self._stored_at = stored_at or name
        # When False, only usage is wanted: leave `Call.prompt` out and spare the parsing.
        self.wants_prompts = options.prompts
        # The log's one parser of request bodies, so that its files share repeated messages.
        self.bodies = options.bodies
        # The record last handed out: its line or, in a JSON array, its position.
        self.line: int | None = None
        self.skipped: list[Skip] = []
        # What whoever reads the totals should know, such as a charge that they leave out.
        self.remarks: set[str] = set()
        # A small file is read once, as agents leave thousands of them.
        self._content: bytes | None = None
        self._wrapper: str | None = None

    @classmethod
    def passed_over(cls, name: str, options: ReadOptions, reason: str) -> "LogFile":
        """A file that is counted as skipped, and not read."""
        file = cls(name, options, os.devnull)
        file.skip(reason)
        return file

    @property
    def path(self) -> Path:
        return Path(self.name)

    @property
    def is_large(self) -> bool:
        return bool(self.head) and (self._content is None or len(self._content) > _SMALL_FILE_BYTES)

    def time(self, value: object) -> float | None:
        if value is None:
            return None
        # Most logs write UTC in ISO 8601, and do so on every line.
        if type(value) is str and value.endswith(("Z", "+00:00")):
            try:
                return datetime.fromisoformat(value).timestamp()
            except ValueError:
                pass
        return parse_time(value, self.options.tz)

    def skip(self, reason: str, damage: bool = False, stray: bool = False, fields: Iterable[str] = ()) -> None:
        """Count the current record, or the file, as skipped. The option `strict` refuses damage and stray files."""
        if (damage or stray) and self.options.strict:
            raise InputError(reason, f"Remove it, or drop {option('strict', True)} to skip it.", self.name, self.line)
        self.skipped.append(Skip(reason, self.name, self.line, is_loss=damage, fields=tuple(fields)))

    def open(self) -> AbstractContextManager[BinaryIO]:
        """The content, decompressed and without a byte order mark. UTF-16 is given as UTF-8."""
        self.head  # noqa: B018 - reading it finds the encoding.
        return self._stream(_BUFFER_BYTES) if self._content is None else io.BytesIO(self._content)

    @contextmanager
    def _stream(self, buffer_bytes: int) -> Iterator[BinaryIO]:
        with open(self._stored_at, "rb", buffering=buffer_bytes) as raw:  # noqa: PTH123
            stream = cast(io.BufferedReader, raw)
            if (start := stream.peek(16)[:16]).startswith(COMPRESSED):
                stream = io.BufferedReader(Decompressed(raw, start, self._note_early_end), buffer_bytes)
            if stream.peek(3).startswith(BOM_UTF8):
                stream.read(3)
            yield stream

    def _note_early_end(self) -> None:
        if not any(skip.reason == _EARLY_END for skip in self.skipped):
            line, self.line = self.line, None
            self.skip(_EARLY_END, damage=True)
            self.line = line

    @cached_property
    def head(self) -> bytes:
        """The first 16 kB, less leading white space."""
        with open(self._stored_at, "rb", buffering=0) as raw:  # noqa: PTH123
            is_small = self.part is None and os.fstat(raw.fileno()).st_size <= _SMALL_FILE_BYTES
            if is_small and not (content := raw.readall()).startswith(COMPRESSED):
                self._content = content.removeprefix(BOM_UTF8)
        with self._stream(_HEAD_BYTES) if self._content is None else io.BytesIO(self._content) as stream:
            head = stream.read(_HEAD_BYTES)
            if head.startswith(WIDE_TEXT):
                self._content = (head + self._rest(stream)).decode(encoding_of(head), "replace").encode()
                head = self._content[:_HEAD_BYTES]
        return head.lstrip()

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """The first few JSON objects, if there are any. A malformed line is left for `records` to report."""
        found: list[Any] = []
        if self.is_document:
            with suppress(InputError):
                found = [decode(bytes(item)) for item in self._document_items[:_SAMPLE_RECORDS]]
        elif b"{" in self.head:
            with self.open() as stream:
                for line in islice(filter(bytes.strip, lines_in(stream)), _SAMPLE_RECORDS):
                    try:
                        found.append(decode(line))
                    except InputError:
                        found += map(decode, whole_records_in(line.strip())[0][:_SAMPLE_RECORDS])
        return [record for record in found if isinstance(record, dict)]

    def has_keys(self, *keys: str) -> bool:
        """Whether one of the first records has all of these."""
        return any(all(key in record for key in keys) for record in self.sample)

    def unwrap(self) -> bool:
        """If the file holds pages such as `{"data": [...]}`, take their items for its records, and return True."""
        page = self.sample[0] if self.sample and not self._wrapper else {}
        if not (wrapper := next((key for key in _WRAPPERS if isinstance(page.get(key), list)), None)):
            return False
        self._wrapper = wrapper
        self.sample = [item for item in page[wrapper][:_SAMPLE_RECORDS] if isinstance(item, dict)]
        return True

    @cached_property
    def is_document(self) -> bool:
        """Whether this is a JSON array or an indented object, rather than one object a line."""
        return bool(_DOCUMENT.match(self.head))

    def parts(self, cuts: list[int]) -> list[range]:
        """The file's bytes, cut at the line break after each of `cuts`. Empty unless it is plain JSON lines."""
        with self.open() as stream:
            if self.is_document or self._wrapper or self._content is not None or not stream.seekable():
                return []
            starts = [stream.tell(), *(stream.seek(cut) + len(stream.readline(MAX_RECORD_BYTES)) for cut in cuts)]
            return list(map(range, starts, [*starts[1:], stream.seek(0, os.SEEK_END)]))

    def records(self, shape: type[Record]) -> Iterator[Record]:
        """Each line, array item or lone document as `shape`: a msgspec Struct, or `dict`. `line` follows along.

        Memory is bounded by the longest line.
        """
        if not self._wrapper:
            return self._outer_records(shape)
        pages = self._outer_records(dict[str, Raw])
        lists = (decode(bytes(page.get(self._wrapper, b"[]")), list[Raw]) for page in pages)
        return self._item_records(_new_items(lists), shape)

    def _outer_records(self, shape: type[Record]) -> Iterator[Record]:
        return self._item_records(self._document_items, shape) if self.is_document else self._line_records(shape)

    def _item_records(self, items: Iterable[Raw], shape: type[Record]) -> Iterator[Record]:
        for number, item in enumerate(items, 1):
            self.line = number
            yield decode(bytes(item), shape)

    def _line_records(self, shape: type[Record]) -> Iterator[Record]:
        decode_line = decoder_for(cast(Any, shape)).decode
        with self.open() as stream:
            for number, line in enumerate(lines_in(stream) if self.part is None else _within(stream, self.part), 1):
                self.line = number
                try:
                    record = decode_line(line)
                except DECODING_ERRORS:
                    yield from self._decode_again(line, shape)
                else:
                    yield record

    def _decode_again(self, line: bytes, shape: type[Record]) -> list[Record]:
        """What an unusual line holds. A JSON object of the wrong shape is an error, and anything else is skipped."""
        self._check_size(line)
        # Joining files with `cat` leaves their byte order marks inside.
        text = line.replace(BOM_UTF8, b"").strip()
        if not text.strip(_JSON_BETWEEN_RECORDS):
            return []
        try:
            return [decode(text, shape)]
        except InputError as error:
            if text.startswith(b"{") and not isinstance(error, NotJson):
                raise InputError(error.problem, error.remedy, self.name, self.line) from None
        records, rest = whole_records_in(text)
        if rest.strip(_JSON_BETWEEN_RECORDS):
            self.skip("line that is not a JSON record" if line.endswith(b"\n") else "torn last line", damage=True)
        return [decode(record, shape) for record in records]

    @cached_property
    def _document_items(self) -> list[Raw]:
        with self.open() as stream:
            data = self._rest(stream)
        if self.head.startswith(b"["):
            return cast(list[Raw], decode(data, list[Raw]))
        # `jq` writes indented objects one after another.
        with suppress(*DECODING_ERRORS):
            return decoder_for(Raw).decode_lines(data)
        return [decode(data, Raw)]

    def _rest(self, stream: BinaryIO) -> bytes:
        data = b"".join(islice(iter(partial(stream.read, _BUFFER_BYTES), b""), MAX_RECORD_BYTES // _BUFFER_BYTES))
        self._check_size(data)
        return data

    def _check_size(self, data: bytes) -> None:
        if len(data) >= MAX_RECORD_BYTES:
            remedy = "Write one record a line, in UTF-8."
            raise InputError("one line, JSON document or UTF-16 file is over 1 GiB", remedy, self.name, self.line)


def _new_items(pages: Iterable[list[Raw]]) -> Iterator[Raw]:
    """An app may save its whole history after each turn. Of a page that extends an earlier one, only the end is new."""
    earlier: set[int] = set()
    for items in pages:
        starts = list(accumulate(items, lambda digest, item: hash((digest, bytes(item))), initial=0))
        yield from items[max((count for count, digest in enumerate(starts[:-1]) if digest in earlier), default=0) :]
        earlier.add(starts[-1])


def lines_in(stream: BinaryIO) -> Iterator[bytes]:
    return iter(partial(stream.readline, MAX_RECORD_BYTES), b"")


def _within(stream: BinaryIO, part: range) -> Iterator[bytes]:
    position = stream.seek(part.start)
    while position < part.stop and (line := stream.readline(MAX_RECORD_BYTES)):
        position += len(line)
        yield line
