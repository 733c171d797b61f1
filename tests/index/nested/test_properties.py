"""Every value is kept as it came, is in the bitmaps, and means the same wherever it lies."""

import io
import json
from contextlib import contextmanager

from hypothesis import given, settings
from hypothesis import strategies as st

import index
from index import Files, QueryError
from index.render.files import write_file
from index.render.sinks import Sink
from persist.blob import MemoryBlob
from tests.index.nested import model
from tests.index.nested.events import CONDITIONS, PATHS, files

# Each example loads several tables, so there are fewer than elsewhere.
FEWER = settings(max_examples=settings().max_examples // 4)
QUESTIONS = st.lists(CONDITIONS, min_size=6, max_size=6)
REFUSED = "refused"


def as_file(events):
    """With a time, since a table would otherwise take one from whichever values come first."""
    timed = ({"ts": "2025-01-01T00:00:00Z"} | event for event in events)
    return io.StringIO("".join(json.dumps(event) + "\n" for event in timed))


@contextmanager
def database():
    with index.open(MemoryBlob()) as db:
        yield db


def together(db, name, parts, **options):
    return db.create_table(name, Files([as_file(part) for part in parts]), **options)


def one_by_one(db, name, parts, compact=False):
    table = db.create_table(name, as_file(parts[0]))
    for part in parts[1:]:
        if compact:
            db.compact()
        table.append(as_file(part))
    return table


def written_out(table):
    """The rows, as `query --format jsonl` writes them."""
    reader, file = table.scan(as_json=True), io.BytesIO()
    write_file(Sink(file, "the test"), "jsonl", reader.schema, reader, guard=False)
    return list(map(json.loads, file.getvalue().splitlines()))


def matches(table, where):
    try:
        return set(table.scan(where, columns=["n"]).read_all()["n"].to_pylist())
    except QueryError:
        return REFUSED


def check_filter(table, events, condition, prefix=""):
    """Compare with the model, and return the matches."""
    found = matches(table, condition.sql(prefix))
    truths = {event["n"]: condition.truth(event) for event in events}
    if found == REFUSED:
        assert model.may_refuse(events, condition), condition.sql(prefix)
        return None
    settled = {n for n, truth in truths.items() if truth != model.OPEN}
    assert found & settled == {n for n in settled if truths[n]}, condition.sql(prefix)
    return found


def check_summaries(table, events, steps, prefix=""):
    path = prefix + ".".join(steps)
    values = {event["n"]: model.leaves(model.reached(event, steps)) for event in events}
    every = [value for own in values.values() for value in own]
    if not (numbers := list(filter(model.is_number, every))):
        return
    (row,) = table.aggregate([f"min({path}) AS low", f"max({path}) AS high"]).to_pylist()
    assert (row["low"], row["high"]) == (min(numbers), max(numbers)), path
    if not any(model.crosses_a_list(event, steps) for event in events):
        order = table.scan(columns=["n"], order_by=path).read_all()["n"].to_pylist()
        first = [value for n in order[: len(numbers)] for value in values[n]]
        assert first == sorted(numbers), path


def check_alike(tables, parts, conditions):
    """`tables` are by the path to the events' fields in them."""
    events = [event for part in parts for event in part]
    for condition in (each for each in conditions if not model.is_cast(events, each)):
        found = [check_filter(table, events, condition, prefix) for prefix, table in tables]
        answers = [each for each in found if each is not None]
        assert answers == answers[:1] * len(answers), condition.sql()
    for prefix, table in tables:
        for steps in PATHS[:3]:
            check_summaries(table, events, steps, prefix)


@FEWER
@given(files(), QUESTIONS)
def test_indexed_equals_unindexed(parts, conditions):
    with database() as db:
        tables = [together(db, "indexed", parts), together(db, "plain", parts, index=[])]
        db.compact()
        tables.append(together(db, "fresh", parts))
        check_alike([("", table) for table in tables], parts, conditions)


@FEWER
@given(files(), QUESTIONS, st.randoms(use_true_random=False), st.booleans())
def test_file_by_file_equals_together_in_any_order(parts, conditions, random, compact):
    with database() as db:
        shuffled = random.sample(parts, len(parts))
        tables = [together(db, "together", parts), one_by_one(db, "apart", shuffled, compact)]
        if compact:
            db.compact()
        check_alike([("", table) for table in tables], parts, conditions)
        assert tables[0].fields() == tables[1].fields()


@FEWER
@given(files(), QUESTIONS, st.booleans())
def test_a_nested_value_equals_the_same_value_at_the_top(parts, conditions, compact):
    def nested(sibling):
        return [[{"n": e["n"], "o": {**e, "s": sibling(e)}} for e in part] for part in parts]

    with database() as db:
        tables = [
            ("", together(db, "top", parts)),
            ("o.", together(db, "steady", nested(lambda event: 1))),
            ("o.", together(db, "drifting", nested(lambda event: [1, "x", {}][event["n"] % 3]))),
        ]
        if compact:
            db.compact()
        check_alike(tables, parts, conditions)


def test_the_kinds_of_a_path_do_not_depend_on_the_files():
    parts = [[{"v": "2025-03-01T10:00:00Z", "o": [True, "2025-03-01"]}], [{"v": "soon"}]]
    with database() as db:
        for table in (together(db, "together", parts), one_by_one(db, "apart", parts)):
            kinds = {row["path"]: row["kinds"] for row in table.fields().to_pylist()}
            assert kinds == {"o": ["boolean", "time"], "ts": ["time"], "v": ["text"]}


@FEWER
@given(files(), st.booleans())
def test_what_is_loaded_comes_back_whole(parts, compact):
    wrapped = [[{"n": event["n"], "o": event} for event in part] for part in parts]
    with database() as db:
        tables = [together(db, "top", parts), one_by_one(db, "nested", wrapped, compact)]
        if compact:
            db.compact()
        top, nested = (written_out(table) for table in tables)
    events = [event for part in parts for event in part]
    # Compared as text, since Python takes 9.0 for 9, and true for 1.
    assert [json.dumps(row["o"]) for row in nested] == list(map(json.dumps, events))
    assert [model.standard(row["v"]) for row in top] == [model.standard(e.get("v")) for e in events]
