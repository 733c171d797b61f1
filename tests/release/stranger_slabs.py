"""A reader of a slab's lanes and indexes, written from docs/format-tables.md alone."""

import hashlib
import json
import math
import re
import struct
import unicodedata
from collections import namedtuple
from itertools import accumulate, groupby, islice, pairwise

import pyarrow as pa
from msgspec.msgpack import decode as unpack
from pyroaring import BitMap

from .stranger import Bytes, read_chunk
from .stranger_tables import LOOSE, NAMED, group_of, type_of

M = 0x9E3779B97F4A7C15
Head = namedtuple(
    "Head",
    "field casts place code number rows count first stop zones distinct indexes words_at commonest",
)


def has_keys(kind):
    is_plain = group_of(kind) is not None and kind != LOOSE
    return is_plain or kind == pa.bool_() or pa.types.is_fixed_size_binary(kind)


def key_bytes(value):
    """Return the key of an Arrow scalar that is not null."""
    kind = value.type
    if kind == pa.string():
        return value.as_py().encode()
    if kind == pa.binary() or pa.types.is_fixed_size_binary(kind):
        return value.as_py()
    if kind == pa.bool_():
        return bytes([value.as_py()])
    width = kind.byte_width
    raw = pa.repeat(value, 1).buffers()[1].to_pybytes()[:width]
    if pa.types.is_unsigned_integer(kind):
        return raw[::-1]
    rank = int.from_bytes(raw, "little", signed=True)
    if pa.types.is_decimal(kind):
        width = 8 if kind.precision <= 18 else 16 if kind.precision <= 38 else 32
    if pa.types.is_floating(kind):
        number, code = float(value.as_py()), {2: ">e", 4: ">f", 8: ">d"}[width]
        rank = int.from_bytes(struct.pack(code, math.inf if math.isnan(number) else abs(number)))
        rank = rank + 1 if math.isnan(number) else -rank if number < 0 else rank
    return (rank + 2 ** (8 * width - 1)).to_bytes(width)


def leaves_of(value, place=()):
    """Yield the place, the type and the key bytes, if any, of each leaf of an Arrow scalar."""
    kind = value.type
    if not value.is_valid:
        return
    if kind == LOOSE or kind == pa.json_():
        yield from leaves_of_json(json.loads(value.value.as_py()), place)
    elif kind == pa.string():
        yield from leaves_of_json(value.as_py(), place)
    elif pa.types.is_map(kind):
        yield place, NAMED["object"], None
        for key, item in zip(*value.values.flatten(), strict=True):
            yield from leaves_of(item, (*place, "=" + key.cast(pa.string()).as_py()))
    elif pa.types.is_struct(kind):
        yield place, NAMED["object"], None
        for step, item in members({name: own for name, own in value.items() if own.is_valid}):
            yield from leaves_of(item, (*place, step))
    elif isinstance(value, pa.ListScalar):
        yield place, NAMED["list"], None
        for item in value.values:
            yield from leaves_of(item, (*place, "["))
    elif not isinstance(value, pa.UnionScalar) or value.value.is_valid:
        yield place, kind, key_bytes(value) if has_keys(kind) else None


def members(items):
    lowered = [key.lower() for key in items]
    return [(".="[lowered.count(key.lower()) > 1] + key, own) for key, own in items.items()]


def leaves_of_json(value, place):
    if isinstance(value, dict | list):
        is_list = isinstance(value, list)
        if place[-1:] != ("{",):
            yield place, NAMED["list" if is_list else "object"], None
        for step, item in [("[", own) for own in value] if is_list else members(value):
            yield from leaves_of_json(item, (*place, step))
        return
    is_large = isinstance(value, int) and not -(2**63) <= value < 2**63
    scalar = pa.scalar(value, pa.decimal128(38, 0) if is_large else None)
    yield place, scalar.type, None if value is None else key_bytes(scalar)
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            held = json.loads(value)
        except ValueError:
            return
        yield from leaves_of_json(held, (*place, "{"))


def path_hash(field_id, place):
    keys = (step for step in place if step not in ("[", "{", "@"))
    steps = ["." + step[1:].lower() if step[0] in ".=" else step for step in keys]
    return hashlib.blake2b(field_id + "\0".join(steps).encode(), digest_size=8).digest()


def hash_of(key):
    def mix(number):
        number = number * M % 2**64
        return number ^ number >> 32

    pieces = [key[at : at + 8] for at in range(0, min(len(key), 256), 8)]
    state = mix(len(key))
    for piece in pieces + [key[-8:]] * (len(key) > 256):
        state = mix(state ^ int.from_bytes(piece, "little"))
    return state * M % 2**64 >> 36


def kind_of(character):
    """A word's letter, an unspaced one, a mark or a space. It knows the fixtures' scripts."""
    category = unicodedata.category(character)[0]
    if category in "LN":
        return "u" if unicodedata.name(character).startswith("CJK") else "w"
    return "m" if category == "M" else " "


def folded(text):
    text = re.sub(r"\x1b(\[[0-9;:?]*[A-Za-z]|\(B)", "\x1b", text)
    pieces = []
    for is_gap, run in groupby(text, lambda character: kind_of(character) == " "):
        own = "".join(each if is_gap else each.lower()[0] for each in run)
        if not is_gap:
            own = unicodedata.normalize("NFD", own.replace("ς", "\N{GREEK SMALL LETTER SIGMA}"))
            own = unicodedata.normalize("NFC", re.sub("i\u0307+", "i", own))
        pieces.append(own)
    return "".join(pieces)


def shortened(term):
    if len(term) <= 16:
        return term
    total = 0
    for at in (min(at, len(term) - 8) for at in range(0, len(term), 8)):
        state = (int.from_bytes(term[at : at + 8], "little") + at * M) % 2**64
        for _ in range(2):
            state = (state ^ state >> 32) * M % 2**64
        total += state
    return term[:8] + b"\xff" + struct.pack("<I", total % 2**64 >> 32 | 0x01010101)


def terms_of(key, has_dictionary):
    """Return the terms of the word index for a text's key bytes."""
    text = folded(key.decode())
    kinds = "".join(map(kind_of, text))
    words = [text[each.start() : each.end()] for each in re.finditer("w[wm]*|um*", kinds)]
    pairs = [" ".join(pair) for pair in pairwise(words) if max(map(len, pair)) <= 3]
    terms = [each.encode() for each in words + pairs]
    is_odd = any(len(term) > 16 for term in terms) or b"\x1b" in key or not key.isascii()
    marks = [b"\xff"] if is_odd else [b"\xfe"] * (key != key.lower())
    return {*map(shortened, terms), *marks * (not has_dictionary)}


def from_planes(planes, count):
    planes = list(map(read_chunk, planes))
    return [int.from_bytes(bytes(plane[at] for plane in planes), "little") for at in range(count)]


def read_texts(texts):
    count, lengths, pieces = texts
    if len(pieces) > 1:
        planes = ([total % 256 for total in accumulate(read_chunk(piece))] for piece in pieces)
        return list(map(bytes, zip(*planes, strict=True)))
    joined = Bytes(read_chunk(pieces[0]))
    return [joined.take(size) for size in from_planes(lengths, count)]


def read_bitmap(data):
    return list(BitMap.deserialize(read_chunk(data)))


def read_heads(data):
    heads = (Head(*each) for each in unpack(read_chunk(data)))
    return [head._replace(place=tuple(head.place)) for head in heads]


def float_key(kind, form, decimals, number):
    code = {2: "e", 4: "f", 8: "d"}[kind.byte_width]
    raw = number.to_bytes(8, "little")[: kind.byte_width]
    if form == 1:
        raw = struct.pack(f"<{code}", (number - 2**63) / 10**decimals)
    return key_bytes(pa.array([raw], pa.binary(kind.byte_width)).view(kind)[0])


class Slab:
    def __init__(self, table, summary):
        self.summary, self.records = summary, table.records(summary)
        self.heads = read_heads(self.records[b"d"])

    def positions(self):
        if b"e" in self.records:
            return read_bitmap(self.records[b"e"])
        return [at & 0xFFFFF for span in self.summary["spans"] for at in range(*span)]

    def heads_of_path(self, head):
        return read_heads(self.records[b"p" + path_hash(head.field, head.place) + b"h"])

    def name(self, head, letter):
        return b"p" + path_hash(head.field, head.place) + letter + head.number.to_bytes(2)

    def rows(self, head):
        if not (listed := self.records.get(self.name(head, b"i"))):
            return list(range(head.first, head.stop))
        count, gaps, bitmap = unpack(listed)
        return read_bitmap(bitmap) if bitmap else list(accumulate(from_planes(gaps, count)))

    def dictionary(self, head):
        stored = self.records.get(self.name(head, b"d"))
        return stored and read_texts(unpack(stored))

    def chunks(self, head):
        """Yield each chunk of a lane, as pairs of a position and a value's key bytes."""
        kind, keys, rows = type_of(head.code), self.dictionary(head), self.rows(head)
        edges = pairwise([head.first, *(stop for stop, _, _ in head.zones)])
        for number, (start, stop) in enumerate(edges):
            stored = unpack(self.records[self.name(head, b"c") + bytes([number])])
            form, base, step, decimals, count, codes, repeats = stored
            own = [at for at in rows if start <= at < stop]
            more = zip(own, from_planes(repeats, len(own)), strict=True)
            numbers = [base + step * code for code in from_planes(codes, count)]
            if form == 0:
                width = 1 if kind == pa.bool_() else kind.byte_width
                values = [
                    own.to_bytes(8 if pa.types.is_decimal(kind) else width) for own in numbers
                ]
            elif form == 3:
                values = [keys[own] for own in numbers]
            else:
                values = [float_key(kind, form, decimals, own) for own in numbers]
            yield list(zip((at for at, n in more for _ in range(n + 1)), values, strict=True))

    def index(self, stem):
        """Return the pairs of a term and a number in the pages under a stem."""
        pages = {
            name[len(stem) :]: own for name, own in self.records.items() if name.startswith(stem)
        }
        found = set()
        for name, following in pairwise([*sorted(pages), None]):
            terms, counts, gaps, bitmap = unpack(pages[name])
            terms = read_texts(terms)
            assert name <= terms[0] and (following is None or terms[-1] < following)
            if bitmap:
                found.update((terms[0], number) for number in read_bitmap(bitmap))
                continue
            counts = [more + 1 for more in from_planes(counts, len(terms))]
            gaps = iter(from_planes(gaps, sum(counts)))
            for term, count in zip(terms, counts, strict=True):
                found.update((term, number) for number in accumulate(islice(gaps, count)))
        return found
