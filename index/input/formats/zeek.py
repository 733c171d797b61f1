"""The tab-separated logs of Zeek, whose header gives the names and the types of their columns."""

import re
from collections.abc import Callable

import msgspec

from index.input.formats.declaration import TIME, Sample
from index.input.formats.lines import LineFormat, Row
from index.input.text.header import column_names

_ESCAPE = re.compile(rb"\\\\|\\x([0-9a-fA-F]{2})")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_CONTAINER = re.compile(r"(?:set|vector|table)\[(.*)\]")
_NUMBERS = ("count", "int", "port", "double", "interval", "time")
_BOOLEANS = {"T": b"true", "F": b"false"}


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text
    plain = _ESCAPE.sub(lambda found: bytes.fromhex((found[1] or b"5c").decode()), text.encode())
    return plain.decode(errors="backslashreplace")


def _as_text(text: str) -> bytes:
    return msgspec.json.encode(_unescaped(text))


class _Parser:
    """Gives values as JSON. One name has other types in other logs, and they may share a table."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._marks = {"set_separator": ",", "empty_field": "(empty)", "unset_field": "-"}
        self._separator = "\t"
        self._columns: dict[str, Callable[[str], bytes]] = {}

    def __call__(self, line: str) -> Row | None:
        if line.startswith("#"):
            self._read_header(line[1:])
            return {}
        values, unset = line.split(self._separator), self._marks["unset_field"]
        if len(values) != len(self._columns):
            return None
        pairs = zip(self._columns.items(), values, strict=True)
        return {name: b"null" if value == unset else read(value) for (name, read), value in pairs}

    def _read_header(self, line: str) -> None:
        key, *values = line.split(self._separator)
        if line.startswith("separator "):
            self._separator = _unescaped(line.removeprefix("separator ")) or "\t"
        elif key in self._marks and values:
            self._marks[key] = _unescaped(values[0])
        elif key == "fields":
            self._columns = dict.fromkeys(column_names(values)[0], self._reader("any"))
        elif key == "types":
            for name, kind in zip(self._columns, values, strict=False):
                as_written = kind != "string" and self._sample.wants_text(name)
                self._columns[name] = self._reader("string" if as_written else kind)
                if kind == "time":
                    self._sample.types[name] = TIME

    def _reader(self, kind: str) -> Callable[[str], bytes]:
        empty, unset = self._marks["empty_field"], self._marks["unset_field"]
        if found := _CONTAINER.fullmatch(kind):
            read, mark = self._reader(found[1]), self._marks["set_separator"]

            def elements(text: str) -> bytes:
                items = [] if text == empty else text.split(mark)
                return b"[%b]" % b",".join(b"null" if i == unset else read(i) for i in items)

            return elements
        if kind == "bool":
            return lambda text: _BOOLEANS.get(text) or _as_text(text)
        if kind in (*_NUMBERS, "any"):
            return lambda text: text.encode() if _NUMBER.fullmatch(text) else _as_text(text)
        return lambda text: b'""' if text == empty else _as_text(text)


def _is_zeek(sample: Sample) -> bool:
    return bool(sample.lines) and sample.lines[0].startswith(("#separator ", "#fields\t"))


ZEEK = LineFormat(parser=_Parser, sign=_is_zeek, header=True, json=True, time="ts")
