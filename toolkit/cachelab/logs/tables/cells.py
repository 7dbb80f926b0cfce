"""One cell of a table as text, a count, dollars or a time, however a person or a spreadsheet wrote it."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import tzinfo
from functools import lru_cache
from math import isfinite
from unicodedata import normalize

from cachelab.core.errors import InputError
from cachelab.core.usage import MAX_TOKENS
from cachelab.logs.times import parse_time
from cachelab.wire.shape import unpacked

# Longer cells are prompts and replies, which a table of usage has no use for.
LONGEST_CELL = 200
# Those of all currencies but the dollar.
CURRENCY_SIGN = r"[\xa2-\xa5\u20a0-\u20bf\uffe1\uffe5]"
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "nat", "\\n", "\u2013", "\u2014"}
_GROUPED = re.compile(r"\d{1,3}(?:([,.'\u2019\s])\d{3})(?:\1\d{3})*|\d\d?(,\d\d)+,\d{3}")
_OBJECT = re.compile(r"\s*(\{|\w+\(\w+=)")
_LONGEST_REPR = 1 << 16
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)([/.-])(\d\d?)\2\d\d")


def short_cell(cell: object) -> object:
    return None if isinstance(cell, str) and len(cell) > LONGEST_CELL else cell


@lru_cache(maxsize=4096)
def holds_object(name: str) -> bool:
    """Whether a column may hold counts inside an object. A prompt or a tool's result could only be quoting some."""
    return bool(
        re.search(
            "usage|tokens$|details|meta|metrics|stats|properties|attributes|extra|other|llm|response", name.lower()
        )
    )


def object_or_cell(cell: object) -> object:
    """The object that a cell spells, as JSON or as Python prints a dict or an SDK's reply. Else the cell itself."""
    if not isinstance(cell, str) or not _OBJECT.match(cell):
        return cell
    if isinstance(parsed := unpacked(cell), dict) or len(cell) > _LONGEST_REPR:
        return parsed
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return _printed_value(ast.parse(cell.strip(), mode="eval").body)
    return cell


def _printed_value(node: ast.expr | None) -> object:
    match node:
        case ast.Call():
            return {str(keyword.arg): _printed_value(keyword.value) for keyword in node.keywords}
        case ast.Dict():
            return {
                str(_printed_value(key)): _printed_value(value)
                for key, value in zip(node.keys, node.values, strict=True)
            }
        case ast.List():
            return list(map(_printed_value, node.elts))
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float) else None


def as_text(cell: object) -> str | None:
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
    # A saved table has an apostrophe before text that a spreadsheet would run.
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text or None


def is_true(text: str | None) -> bool:
    return (text or "").lower() in ("true", "1", "yes", "wahr", "vrai")


def as_count(cell: object) -> int | None:
    text = str(cell).strip()
    if isinstance(cell, str) and not text.isdigit() and _GROUPED.fullmatch(text):
        text = re.sub(r"\D", "", text)
    if (number := as_amount(text)) is None:
        return None
    if not (0 <= number <= MAX_TOKENS and number.is_integer()):
        raise InputError(f"{cell!r} is not a count of tokens", "Write a whole number, or leave the cell empty.")
    return int(number)


def as_amount(cell: object) -> float | None:
    with suppress(ValueError):
        if isfinite(number := float(str(cell))):
            return number
    text = re.sub(r"US\$|[$\s']|USD", "", normalize("NFKC", str(cell)))
    if text.lower() in _MISSING:
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{cell!r} is ambiguous", "Write it with a decimal point and no thousands separator.")
    # The last of the two marks is the decimal one.
    text = text.replace(".", "").replace(",", ".") if text.rfind(",") > text.rfind(".") else text.replace(",", "")
    with suppress(ValueError):
        if isfinite(number := float(text)):
            return number
    raise InputError(f"{cell!r} is not a number", "Correct the cell, or leave it empty.")


def as_time(cell: object, tz: tzinfo, day_first: bool | None) -> float | None:
    if isinstance(cell, int | float) and 2e7 < cell < 2.1e7:
        cell = as_text(cell)  # A date such as 20270131, not a clock that has run for eight months.
    if isinstance(cell, str) and len(cell) < 18:
        if cell.strip().lower() in _MISSING:
            return None
        if re.fullmatch(r"\d{1,7}(\.\d*)?", cell):
            return float(cell)
    return parse_time(cell, tz, day_first)


def is_day_first(cells: Iterable[object]) -> bool | None:
    """One date such as 25/01/2027 settles the order of day and month for its whole column."""
    matches = map(_DAY_AND_MONTH.match, {cell[:12] for cell in cells if isinstance(cell, str)})
    pairs = {(int(match[1]), match[2], int(match[3])) for match in matches if match}
    day_first = any(first > 12 or separator == "." for first, separator, _ in pairs)
    month_first = any(second > 12 for _, _, second in pairs)
    return None if day_first == month_first else day_first
