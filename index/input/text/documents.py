"""Reads JSON Lines, JSON arrays, and objects set end to end."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from index.errors import InputError
from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import Content
from index.input.text.decoding import count_of, row_too_long, utf8_blocks
from index.input.text.json_values import encoded_fields
from index.input.text.records import Records
from index.input.text.repeats import note_repeats
from index.values.json_text import Spelled

_Row = dict[str, Any]

_PART_BYTES = 512 << 10
_SPACE = re.compile(r"[\s\ufeff\x1a\x1e]*")
_ESCAPES = re.compile(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")
# The values stay encoded, which is much quicker. Objects and lists are never parsed here.
_LINES = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])
_ARRAY_START = re.compile(rb'[\s,]*(\[?)\s*(\{\s*"[^"]*")')
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_decode = json.JSONDecoder(
    strict=False, parse_float=Spelled.of, parse_constant=Spelled.of
).raw_decode


def read_records(
    content: Content, settings: Settings, notes: Notes, envelope: str
) -> Iterator[Records]:
    """A file's objects. A large one whose only key is `envelope` gives the objects in its list."""
    if not content.start:
        _skip_cut_line(content, settings, notes)
    parser, pending = _Parser(content.name, settings, notes, content.first_line, envelope), b""
    for block in utf8_blocks(content, settings, notes):
        for part in _parts(block):
            # One part is held back, so that a small file is parsed once, and whole.
            if pending:
                yield parser.feed(pending, last=False)
            pending = part
    yield parser.feed(pending, last=True)


def _parts(block: bytes) -> Iterator[bytes]:
    """Cut JSON Lines into parts whose rows stay in the processor's cache while they are in use."""
    start = 0
    while (end := block.find(b"\n", start + _PART_BYTES) + 1) and block.startswith(b"{", end):
        yield block[start:end]
        start = end
    yield block[start:]


def _skip_cut_line(content: Content, settings: Settings, notes: Notes) -> None:
    """Refuse or skip a first line that is only the end of an object, as `tail -c` leaves it.

    The parser would take the objects nested in it for rows, and half a character at its start
    would hide that the file is UTF-8.
    """
    first, _, rest = content.head.partition(b"\n")
    if not (first.rstrip().endswith(b"}") and rest.startswith(b"{")) or _is_whole(first):
        return
    place, problem = f"{content.name}, line 1", "not a whole JSON object"
    if not settings.skip_bad_rows:
        raise InputError(
            f"{place}: {first[:40].decode(errors='replace')!r} is {problem}, so its start may "
            "be cut off. --skip-bad-rows leaves such rows out"
        )
    notes.skip(place, problem)
    content.drop(len(first))


def _is_whole(line: bytes) -> bool:
    """Whether a line holds nothing outside its objects."""
    text = line.decode(errors="replace")
    at = _skip_space(text, 0)
    try:
        while text.startswith("{", at):
            at = _skip_space(text, _decode(text, at)[1])
            at = _skip_space(text, at + text.startswith(",", at))
    except (ValueError, RecursionError):
        return True  # The fault is inside an object, and the parser will say what it is.
    return at == len(text)


def inner_rows(value: Any) -> list[_Row] | None:
    """The objects of an encoded list of them, or None if it is anything that holds none."""
    with suppress(msgspec.DecodeError):
        return _ARRAY.decode(value)
    inner = _decode(bytes(value).decode())[0]
    kinds = set(map(type, inner)) if type(inner) is list else set()
    if dict in kinds and len(kinds) > 1:
        raise InputError("has a value among its events that is not an object")
    return list(map(encoded_fields, inner)) if dict in kinds else None


class _Parser:
    """Takes a file block by block, and gives the objects that each block completes.

    msgspec reads the usual forms. Python's own parser, which is slower, reads the rest: it can
    stop after any object, takes NaN, and says exactly where an error is.
    """

    def __init__(
        self, name: str, settings: Settings, notes: Notes, line: int, envelope: str = ""
    ) -> None:
        self._name, self._settings, self._notes = name, settings, notes
        self._line, self._envelope = line, envelope
        self._rest = b""
        self._in_array = self._in_envelope = False

    def feed(self, block: bytes, last: bool) -> Records:
        data, limits = self._rest + block, self._settings.limits
        self._rest = b""
        if len(data) > limits.block_bytes + len(block):
            data = self._enter_envelope(data)
            if _is_unfinished(data.lstrip(b"[, \t\r\n")):
                # Building the values of a row that never ends would take many times its size.
                self._rest = data
                if len(data) > limits.row_bytes:
                    raise row_too_long(self._name, self._line, self._settings)
                if not last:
                    return Records(self._name, [], int, 0)
        return self._quickly(data, last) or self._slowly(data, last)

    def _enter_envelope(self, data: bytes) -> bytes:
        """Read the rows of a large envelope as they come, rather than as one object."""
        large = len(data) > self._settings.limits.row_bytes // 4 and not self._in_array
        start = rf'\s*\{{\s*"{self._envelope}"\s*:\s*(?=\[\s*\{{)'
        if not large or not (found := re.match(start, data[:200].decode("latin-1"))):
            return data
        self._in_envelope = True
        self._line += found[0].count("\n")
        return data[found.end() :]

    def _quickly(self, data: bytes, last: bool) -> Records | None:
        """The rows, if they are plain lines or part of a plain array."""
        start = _ARRAY_START.match(data)
        is_array = start is not None and bool(start[1]) != self._in_array
        if start is not None and is_array:
            end = len(data) if last else _last_element(data, start[2], start.end())
            text = b"[" + data[start.start(2) : end] + (b"" if last else b"]")
        elif self._in_array or self._in_envelope:
            return None
        else:
            end = len(data) if last else data.rfind(b"\n") + 1
            text = data[:end]
        if not 0 < end <= self._settings.limits.row_bytes or (last and self._in_envelope):
            return None
        try:
            rows = _ARRAY.decode(text) if is_array else _LINES.decode_lines(text)
        except (msgspec.MsgspecError, RecursionError):
            return None
        first = self._line + (data.count(b"\n", 0, start.start(2)) if start and is_array else 0)
        self._note_repeats(text, rows, first)
        if not last:
            self._rest, self._line = data[end:], self._line + count_of("\n", memoryview(data)[:end])
            self._in_array = is_array

        @cache
        def slowly() -> Callable[[int], int]:
            parser = _Parser(self._name, self._settings, Notes(are_read=False), first)
            return parser._slowly(text, True).line_of

        return Records(self._name, rows, lambda row: slowly()(row), end)

    def _slowly(self, data: bytes, last: bool) -> Records:
        text, line = data.decode(), self._line
        rows, starts, at = [], [], 0
        while (at := _skip_space(text, at)) < len(text):
            if text[at] == "," or text[at] == "[]"[self._in_array]:
                self._in_array ^= text[at] != ","
                at += 1
            elif self._in_envelope and not self._in_array:
                if text[at] != "}":
                    problem = f"an object this large may hold only {self._envelope!r}"
                    raise self._error(text, at, problem)
                self._in_envelope, at = False, at + 1
            else:
                row, end = self._object(text, at, last)
                if end is None:
                    break
                if row is not None:
                    rows.append(encoded_fields(row))
                    starts.append(at)
                at = end
        if last and (self._in_array or self._in_envelope):
            raise self._error(text, at, "the array never closes. The file is cut short")
        self._note_repeats(text[:at].encode(), rows, line)
        self._line += text.count("\n", 0, at)
        self._rest = text[at:].encode()
        if len(self._rest) > self._settings.limits.row_bytes:
            raise row_too_long(self._name, self._line, self._settings)
        return Records(self._name, rows, lambda n: line + text.count("\n", 0, starts[n]), at)

    def _note_repeats(self, text: bytes, rows: list[_Row], line: int) -> None:
        note_repeats(text, rows, lambda n: f"{self._name}, line {line + n}", self._notes)

    def _object(self, text: str, at: int, last: bool) -> tuple[_Row | None, int | None]:
        """The object here, or None if it is skipped; and its end, or None if that is to come."""
        try:
            if text[at] != "{":
                found = text[at : at + 40].partition("\n")[0]
                raise ValueError(f"each row must be a JSON object, but found {found!r}")
            row, end = _decode(text, at)
            if end - at > self._settings.limits.row_bytes:
                raise row_too_long(self._name, self._line_at(text, at), self._settings)
            halves = text.find("\\ud", at, end) >= 0 or text.find("\\uD", at, end) >= 0
            return self._without_halves(row, text, at, end) if halves else row, end
        except json.JSONDecodeError as error:
            # A block may end inside a string, or a few characters into a word or an escape.
            near_end = len(text) - error.pos < 12 and not (last and text[error.pos :].strip())
            if error.msg.startswith("Unterminated") or near_end:
                if not last:
                    return None, None
                problem = "this object never closes, so the file may be cut short"
            else:
                place = f"line {self._line + error.lineno - 1}, column {error.colno}"
                problem = f"this object is not valid JSON: {error.msg} ({place})"
        except RecursionError:
            problem = "this object nests too deeply"
        except InputError:
            raise
        except ValueError as error:
            problem = f"{error!s:.200}"
        return None, self._skip(text, at, last, problem)

    def _skip(self, text: str, at: int, last: bool, problem: str) -> int | None:
        """Refuse a bad row, or say where to go on after it."""
        if self._in_array or not self._settings.skip_bad_rows:
            hint = "" if self._in_array else ". --skip-bad-rows leaves such rows out"
            raise self._error(text, at, problem + hint)
        # The later lines of an indented object belong to the same bad row.
        following = re.compile(r"\n(?=[^\s\]}])").search(text, at)
        if following is None and not last:
            return None
        place = f"{self._name}, line {self._line_at(text, at)}" if self._notes.wants_place else ""
        self._notes.skip(place, "not a valid JSON object")
        return following.end() if following else len(text)

    def _without_halves(self, row: _Row, text: str, at: int, end: int) -> _Row:
        """Replace each half of a surrogate pair that stands alone, since UTF-8 cannot hold it."""
        mended = _ESCAPES.sub(lambda found: "\ufffd" if found[1] else found[0], text[at:end])
        if len(mended) == end - at:
            return row
        whole: _Row = _decode(mended)[0]
        name = next((key for key in whole if whole[key] != row.get(key)), "")
        line = self._line_at(text, at) if not self._notes.has("half") else 0
        self._notes.add(
            "half",
            f"{self._name}, line {line}: column {name!r} holds half of a character, as text that "
            "is cut in the middle of an emoji does. The half was replaced by U+FFFD",
        )
        return whole

    def _line_at(self, text: str, at: int) -> int:
        return self._line + text.count("\n", 0, at)

    def _error(self, text: str, at: int, problem: str) -> InputError:
        return InputError(f"{self._name}, line {self._line_at(text, at)}: {problem}")


def _last_element(data: bytes, opening: bytes, after: int) -> int:
    """Where the array's last element that starts like its first one may begin, or 0.

    This is a guess. If it is inside an element, the text before it does not parse.
    """
    at = data.rfind(opening, after)
    return max(data.rfind(b",", max(at - 200, 0), at), 0) if at > 0 else 0


def _is_unfinished(data: bytes) -> bool:
    """Whether these bytes are the start of one JSON value. This builds no values."""
    with suppress(RecursionError):
        try:
            _skim(data)
        except msgspec.DecodeError as error:
            return bool(data) and "truncated" in str(error)
    return False


def _skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at
