"""A reader of a table's rows, written from docs/format-tables.md alone. See `stranger`."""

import json
from functools import cached_property
from itertools import accumulate

import pyarrow as pa
from msgspec.json import encode as to_json
from msgspec.msgpack import decode as unpack

from .stranger import Bytes, read_chunk

LOOSE = pa.opaque(pa.string(), "json", "bitstrata")
NAMED = {"loose": LOOSE, "object": pa.struct([]), "list": pa.list_(pa.null())}


def loose(texts):
    return pa.ExtensionArray.from_storage(LOOSE, texts)


def read_schema(data):
    return pa.ipc.read_schema(pa.py_buffer(data))


def type_of(code):
    if code[0] == 0xFF:
        return read_schema(code).field(0).type
    name, _, unit = code.decode().rstrip("]").partition("[")
    if unit:
        return pa.timestamp(unit, "UTC" if name == "utc" else None)
    return NAMED[name] if name in NAMED else getattr(pa, name)()


def within(ranges, row_id):
    return any(start <= row_id < stop for start, stop, *_ in ranges)


def group_of(kind):
    """Return a column's width in bytes, 0 for text, or None if an Arrow message holds it."""
    if kind in (pa.string(), pa.binary(), LOOSE):
        return 0
    families = ("integer", "floating", "decimal", "date", "time", "timestamp", "duration")
    fixed = any(getattr(pa.types, f"is_{family}")(kind) for family in families)
    return kind.byte_width if fixed else None


def unpack_group(data, width, count):
    """Return the bytes of each value of a group, or None for a null."""
    bits = int.from_bytes(data.take((count + 7) // 8), "little") if data.take(1)[0] else -1
    if width:
        planes = data.take(width * count)
        values = [planes[at::count] for at in range(count)]
    else:
        values = [data.take(size) for size in data.numbers("i", count)]
    return [value if bits >> at & 1 else None for at, value in enumerate(values)]


def unpack_columns(data, types, rows):
    columns, widths = {}, list(map(group_of, types))
    if others := [place for place, width in enumerate(widths) if width is None]:
        message = pa.py_buffer(data.take(*data.numbers("Q")))
        batch = pa.ipc.read_record_batch(message, pa.schema([("", types[at]) for at in others]))
        columns.update(zip(others, batch.columns, strict=True))
    for width in sorted(set(widths) - {None}):
        places = [place for place, own in enumerate(widths) if own == width]
        values = unpack_group(data, width, rows * len(places))
        for at, place in enumerate(places):
            own = pa.array(values[at * rows : (at + 1) * rows], pa.binary(width or -1))
            kind = types[place]
            columns[place] = loose(own.view(pa.string())) if kind == LOOSE else own.view(kind)
    assert not data.rest
    return [columns[place] for place in range(len(types))]


def tidied(value):
    """Return a value as JSON has it: with no null fields, and with whole numbers as integers."""
    if isinstance(value, dict):
        return {name: tidied(own) for name, own in value.items() if own is not None}
    if isinstance(value, list):
        return list(map(tidied, value))
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e16
    return int(value) if whole else value


def converted(array, kind):
    """Convert values. This has only the rules that the fixtures need."""
    if array.type == kind:
        return array
    values = array.to_pylist()
    if array.type == LOOSE:
        parsed = [text and json.loads(text) for text in values]
        if kind == pa.string():
            pairs = zip(parsed, values, strict=True)
            parsed = [own if isinstance(own, str) else text for own, text in pairs]
        return pa.array(parsed, kind)
    if kind == LOOSE or (pa.types.is_nested(array.type) and kind == pa.string()):
        texts = pa.array([None if v is None else to_json(tidied(v)) for v in values], pa.string())
        return loose(texts) if kind == LOOSE else texts
    return pa.array(values, kind) if pa.types.is_nested(kind) else array.cast(kind)


def result_type(field):
    if field["type"] != LOOSE:
        return field["type"]
    shape = type_of(field.get("shape_code", b"null"))
    return pa.string() if shape == LOOSE else without_wide_integers(shape)


def without_wide_integers(kind):
    if pa.types.is_struct(kind):
        return pa.struct({each.name: without_wide_integers(each.type) for each in kind})
    if pa.types.is_list(kind):
        return pa.list_(without_wide_integers(kind.value_type))
    return pa.int64() if kind == pa.decimal128(19, 0) else kind


class Table:
    """A table of any format."""

    def __init__(self, store, name):
        prefix = f"bitstrata/table/{name}/"
        own = (each.removeprefix(prefix) for each in store.streams if each.startswith(prefix))
        (self.id,) = {int(each.split("/")[0]) for each in own if each.count("/") == 1}
        self.store, self.stem = store, f"{prefix}{self.id}/"
        if self.stem + "catalog" in store.streams:
            self.read_catalog(unpack(self.latest("catalog")[b"table"]))
        else:
            self.read_manifest(self.latest("manifest"))
        self.receipts = self.latest("receipts")
        self.postings = store.postings(self.stem + "postings", segmented=True)
        self.slabs = [slab for each in self.latest("summaries").values() for slab in unpack(each)]
        if self.stem + "summaries" not in store.streams:
            self.slabs = [{"spans": [[0, 2**63]]}]

    def latest(self, role):
        name = self.stem + role
        return self.store.latest(name) if name in self.store.streams else {}

    def read_catalog(self, catalog):
        """Format 1 matches columns by name, so here a name serves as a field's id."""
        self.catalog, self.tally = catalog, {}
        self.fields = [
            {"id": own.name, "name": own.name, "type": own.type}
            for own in read_schema(catalog["schema"])
        ]
        self.layouts = {
            layout["id"]: [(own.name, 0, own.type) for own in read_schema(layout["schema"])]
            for layout in catalog["layouts"]
        }

    def read_manifest(self, records):
        self.manifest, self.tally = unpack(records[b"manifest"]), unpack(records[b"tally"])
        fields = [own for own in self.manifest.get("fields", []) if not own.get("dropped")]
        self.fields = [{**own, "type": type_of(own["code"])} for own in fields]
        old = self.manifest.get("format1", {"columns": [], "layouts": []})
        columns = [(field_id, 0, type_of(code)) for _, field_id, code in old["columns"]]
        self.layouts = {name: [columns[at] for at in places] for name, places in old["layouts"]}

    @cached_property
    def _records(self):
        return self.latest("slabs")

    def records(self, slab):
        """Return a slab's records by name."""
        return {key[12:]: own for key, own in self._records.items() if key[:12] == slab["id"]}

    def column_sets(self, data, layout_id):
        """Yield the columns that each column set of a fragment has, with its bytes."""
        if layout_id != bytes(8):
            yield self.layouts[layout_id], data
            return
        described = unpack(read_chunk(data.take(*data.numbers("I"))))
        for columns, size in zip(described, data.numbers("I", len(described)), strict=True):
            typed = [(field_id, casts, type_of(code)) for field_id, casts, code in columns]
            yield typed, Bytes(read_chunk(data.take(size)))
        assert not data.rest

    def fragment(self, key, value):
        """Return a fragment's ids, and its column sets, which map field ids to values."""
        data = Bytes(value)
        layout_id, (span, rows) = data.take(8), data.numbers("I", 2)
        offsets = range(span)
        if rows < span:
            offsets = data.numbers("H", rows)
            data.take(-2 * rows % 8)
        sets = []
        for columns, own in self.column_sets(data, layout_id):
            arrays = unpack_columns(own, [kind for _, _, kind in columns], rows)
            pairs = zip(columns, arrays, strict=True)
            sets.append({field_id: (casts, array) for (field_id, casts, _), array in pairs})
        return [int.from_bytes(key) + offset for offset in offsets], sets

    def fragments(self, slab):
        if "id" in slab:
            own = {name[1:]: data for name, data in self.records(slab).items() if name[:1] == b"a"}
        else:
            old = self.latest("rows").items()
            own = {key: data for key, data in old if within(slab["spans"], int.from_bytes(key))}
        return [self.fragment(*each) for each in sorted(own.items())]

    def fresh_fragments(self):
        return [self.fragment(*each) for each in sorted(self.latest("fresh").items())]

    @cached_property
    def stored(self):
        """Every stored row as results have it, deleted ones too, with its `_id`."""
        named = [pa.field(f["name"], result_type(f), f.get("nullable", True)) for f in self.fields]
        schema, batches = pa.schema([*named, ("_id", pa.int64())]), []
        settled = [each for slab in self.slabs for each in self.fragments(slab)]
        for ids, sets in sorted([*settled, *self.fresh_fragments()]):
            held, arrays = {key: own for each in sets for key, own in each.items()}, []
            for field in self.fields:
                casts = field.get("casts", [])
                done, array = held.get(field["id"], (len(casts), pa.nulls(len(ids), field["type"])))
                for before, after in casts[done:]:
                    array = converted(converted(array, type_of(before)), type_of(after))
                arrays.append(converted(converted(array, field["type"]), result_type(field)))
            batches.append(pa.record_batch([*arrays, pa.array(ids)], schema=schema))
        return pa.Table.from_batches(batches, schema)

    @property
    def deleted(self):
        return self.postings.get(b"\3deleted", set())

    def rows(self):
        kept = [row_id not in self.deleted for row_id in self.stored["_id"].to_pylist()]
        return self.stored.filter(pa.array(kept, pa.bool_()))

    def origins(self):
        """Return the origin of each copy."""
        found = {}
        for key, value in self.latest("origins").items():
            ids = range(int.from_bytes(key[8:]), int.from_bytes(key[:8]) + 1)
            steps = Bytes(read_chunk(value)).numbers("q", len(ids))
            found.update(zip(ids, accumulate(steps), strict=True))
        return found

    def consumers(self):
        """Return, by name, the ranges that each has passed and the origins that it was given."""
        given = self.store.postings(self.stem + "given", segmented=True)
        passed = self.latest("consumers").items()
        return {
            name.decode(): (unpack(own), given.get(b"\0" + name, set())) for name, own in passed
        }

    def history(self):
        """Return the recorded commits, newest first, each with its version and its files."""
        records, commits = self.latest("history"), []
        for key in sorted((key for key in records if key[:1] == b"c"), reverse=True):
            record = unpack(records[key])
            names = unpack(records[record["files"]]) if "files" in record else []
            files = [name.decode() for name in names]
            commits.append({**record, "version": int.from_bytes(key[1:9]), "files": files})
        return commits
