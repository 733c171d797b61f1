"""From a text file's bytes, in whatever encoding, to blocks of UTF-8."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from index.errors import InputError
from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import Content

# The first line break outside quotes tells old Macintosh files from the rest.
_LONE_RETURN = re.compile(r'(?:[^"\r\n]++|"[^"]*+")*+\r++(?!\n)')
_WORD_PAST_ASCII = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z \x80-\xff]*")
_OLDER_ENCODINGS = ("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030")
_CACHED_BYTES = 128 << 10
_SAMPLE_BYTES = 64 << 10
_CONFIDENT = 0.05  # A few Western words are taken for another script only with less confidence.


def count_of(character: str, data: Any) -> int:
    """Like `bytes.count`, but several times as fast."""
    codes, code = np.frombuffer(data, np.uint8), ord(character)
    parts = (codes[at : at + _CACHED_BYTES] for at in range(0, len(codes), _CACHED_BYTES))
    return sum(int(np.count_nonzero(part == code)) for part in parts)


def row_too_long(name: str, line: int, settings: Settings, hint: str = "") -> InputError:
    return InputError(
        f"{name}, line {line}: this row is longer than {settings.limits.row_bytes / 2**20:g} MB, "
        f"which is the limit for one row{hint}"
    )


def _encoding_of(content: Content, settings: Settings) -> str:
    """The given encoding, or else the form of Unicode that the first bytes show."""
    return settings.given.encoding or json.detect_encoding(content.head)


def sample_text(content: Content, settings: Settings) -> str:
    """The start of a text, decoded well enough to tell what kind of text it is."""
    text = content.head.decode(_encoding_of(content, settings), "replace").lstrip("\ufeff")
    return re.sub(r"\r\n?", "\n", text) if _ends_lines_with_returns(text) else text


def passed_lines(content: Content, settings: Settings, start: str) -> list[str]:
    """The lines that begin with `start`, among those before the part that is to be read."""
    lines, rest = [], "\n"
    for text in codecs.iterdecode(content.passed(), _encoding_of(content, settings), "replace"):
        text, _, rest = (rest + text).rpartition("\n")
        lines += re.findall(f"(?m)^{re.escape(start)}.*", text)
    return lines


def decoded_end(
    content: Content, tail: bytes, settings: Settings
) -> tuple[str, Callable[[str], int]]:
    """A file's last bytes as text, and a function for the bytes that some of its lines take."""
    encoding = _encoding_of(content, settings)
    mark = _byte_order_mark(content, encoding)
    if (width := len("\n".encode(encoding)) - len(mark)) == 1:
        text = tail.decode(errors="surrogateescape")
        encoding, mark, errors = "utf-8", b"", "surrogateescape"
    else:
        text = (mark + tail[len(tail) % width :]).decode(encoding, errors := "replace")
    if _ends_lines_with_returns(content.head.decode(encoding, "ignore")):
        text = text.replace("\r", "\n")
    return text, lambda lines: len(lines.encode(encoding, errors)) - len(mark)


def _ends_lines_with_returns(text: str) -> bool:
    return "\r" in text and _LONE_RETURN.match(text.removesuffix("\r")) is not None


def line_blocks(
    content: Content, settings: Settings, notes: Notes, lenient: bool = False
) -> Iterator[bytes]:
    """Blocks of whole lines of UTF-8, each ending in a line feed."""
    start_of_file = content.head.decode(_encoding_of(content, settings), "ignore")
    returns = _ends_lines_with_returns(start_of_file)
    pending, line = bytearray(), content.first_line
    for block in utf8_blocks(content, settings, notes, lenient):
        start = max(len(pending) - 1, 0)
        pending += block
        if returns:
            pending[start:] = re.sub(rb"\r\n|\r(?!\Z)", b"\n", bytes(pending[start:]))
        end = pending.rfind(b"\n", start) + 1
        if (pending.find(b"\n", start) if end else len(pending)) > settings.limits.row_bytes:
            raise row_too_long(content.name, line, settings)
        if end:
            whole, pending = bytes(memoryview(pending)[:end]), pending[end:]
            line += count_of("\n", whole)
            yield whole
    if rest := bytes(pending).removesuffix(b"\x1a"):
        yield rest + b"\n"


def utf8_blocks(
    content: Content, settings: Settings, notes: Notes, lenient: bool = False
) -> Iterator[bytes]:
    """Blocks of whole characters of UTF-8, with no byte-order mark.

    If `lenient`, a byte that is not valid in the encoding is kept, spelled as `\\xAB`.
    """
    encoding, line = _encoding_of(content, settings), content.first_line
    size, first = settings.limits.block_bytes, True
    block = content.read(size)
    if encoding == "utf-8" and not settings.given.encoding:
        # ASCII reads the same in older encodings, so the choice waits for the first other byte.
        while block and block.isascii():
            yield block
            line, block = line + count_of("\n", block), content.read(size)
        block += content.read(4096)
        encoding = _past_ascii(block, content.name, line, settings, notes, lenient)
    decoder = codecs.getincrementaldecoder(encoding)()
    if content.start:
        decoder.decode(_byte_order_mark(content, encoding))
    while True:
        state = decoder.getstate()
        try:
            text = decoder.decode(block, final=not block).encode()
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            at = line + before.count(b"\n")
            problem = f"{content.name}, line {at}: the bytes here are not valid {encoding}"
            if not lenient or decoder.errors != "strict":
                raise InputError(
                    f"{problem}. The file is damaged, or needs another --encoding"
                ) from None
            notes.add("bytes", f"{problem}, and are kept as \\xAB. Is another --encoding needed?")
            decoder.setstate(state)
            decoder.errors = "backslashreplace"
            continue
        line += count_of("\n", text)
        if text := text.removeprefix(codecs.BOM_UTF8) if first else text:
            yield text
        if not block:
            return
        block, first = content.read(size), False


def _byte_order_mark(content: Content, encoding: str) -> bytes:
    """The bytes from which a decoder learns the byte order, for text that starts later."""
    return content.head[: len("".encode(encoding))]


def _past_ascii(
    block: bytes, name: str, line: int, settings: Settings, notes: Notes, lenient: bool
) -> str:
    """UTF-8, unless most of these bytes are not. Then the remembered encoding, or Windows-1252.

    chardet is not asked about UTF-8, since one damaged byte makes it take all for Windows-1252.
    """
    text, _ = codecs.utf_8_decode(block, "replace")
    invalid = text.count("\ufffd") - block.count("\ufffd".encode())
    if len(text) - len(text.encode("ascii", "ignore")) >= 2 * invalid:
        return "utf-8"
    earlier = settings.earlier.encoding
    if earlier and not codecs.lookup(earlier).name.startswith("utf"):
        return earlier
    if lenient:
        return "utf-8"
    import chardet  # It takes a fifth of a second to start.

    at = text.find("\ufffd")
    line += text.count("\n", 0, at)
    place = f"{name}, line {line}"
    words = b"\n".join(_WORD_PAST_ASCII.findall(block, max(at - 20, 0), at + _SAMPLE_BYTES))
    found = chardet.detect(words, include_encodings=_OLDER_ENCODINGS, compat_names=False)
    if found["encoding"] != "cp1252" and found["confidence"] >= _CONFIDENT:
        raise InputError(
            f"{place}: the text is neither UTF-8 nor Windows-1252. "
            f"Give its --encoding, which may be {found['encoding']}"
        )
    notes.add(
        "encoding",
        f"{place}: the text is not UTF-8, and was read as Windows-1252. "
        "Give --encoding if it is something else",
    )
    return "cp1252"
