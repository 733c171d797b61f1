"""Pushing a condition down never changes what its engine would have answered."""

import datetime as dt
import operator
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from index.filters.pairs import COMPARE
from index.frames import to_dataset, to_polars
from tests.index.frames.sources import INF, NAN, Recorded, mixed_table

TABLE = mixed_table()
EPOCH = dt.datetime(1970, 1, 1)
NUMBERS = [0, 1, -1, 2, 300, 0.0, -0.0, 0.1, 1.0, 1.5, NAN, INF]
TEXTS = ["", "a", "%", "a%", "_", "b", "A", "!"]
MOMENTS = [EPOCH + dt.timedelta(microseconds=n) for n in (0, 1, 500_000, 10**6)]
# For each column or field, the values that it is compared with.
VALUES = {
    ("n",): [0, 1, 2, -1, 1.5, 2**53, 2**53 + 1],
    ("small",): NUMBERS,
    ("f",): NUMBERS,
    ("g",): NUMBERS,
    ("price",): [0, 1, Decimal("1.0"), Decimal("1.05"), 1.0],
    ("s",): TEXTS,
    ("ok",): [True, False],
    ("ts",): [moment.replace(tzinfo=dt.UTC) for moment in MOMENTS],
    ("ns",): MOMENTS,
    ("day",): [EPOCH.date(), dt.date(1970, 1, 2), dt.datetime(1970, 1, 2, 12)],
    ("r", "a"): [0, 1],
    ("r.a",): [0, 1],
}


def lists_of(values):
    """Lists of one type, each with and without a null."""
    by_type = {type(value): [v for v in values if type(v) is type(value)] for value in values}
    lists = [each for same in by_type.values() for each in (same[:1], same[1:2], same[1:])]
    return [each + nulls for each in lists if each for nulls in ([], [None])]


def arrow_leaves():
    for names, values in VALUES.items():
        field = pc.field(*names)
        yield from (field.is_null(), field.is_valid(), field.is_null(nan_is_null=True))
        for value in values:
            yield from (compare(field, value) for compare in COMPARE.values())
            yield pc.scalar(value) < field
        for each in lists_of(values):
            yield field.isin(each)
            yield pc.is_in(field, pa.array(each), skip_nulls=True)
    for text in TEXTS:
        for function in (pc.starts_with, pc.ends_with, pc.match_substring):
            yield function(pc.field("s"), text)
        yield pc.match_substring(pc.field("s"), text, ignore_case=True)
    yield from (pc.field("ok"), pc.field("f").is_nan(), pc.field("n") < pc.field("small"))
    yield from (pc.scalar(True), pc.scalar(pa.scalar(None, pa.bool_())), pc.field(1) == 1)
    yield from (pc.field("n") == pa.scalar(None, pa.int64()), pc.field("tags").is_null())


def polars_leaves():
    for (name, *fields), values in VALUES.items():
        field = pl.col(name).struct.field(*fields) if fields else pl.col(name)
        yield from (field.is_null(), field.is_not_null())
        for value in values:
            yield from (compare(field, value) for compare in COMPARE.values())
            yield pl.lit(value) < field
        for closed in ("both", "left", "right", "none"):
            yield field.is_between(pl.lit(values[0]), pl.lit(values[1]), closed)
        for each in lists_of(values):
            yield from (field.is_in(each), field.is_in(each, nulls_equal=True))
    for text in [*TEXTS, "a.", None]:
        strings = pl.col("s").str
        yield from (strings.starts_with(text), strings.ends_with(text), strings.contains(text))
        yield from (strings.contains(text, literal=True), pl.col("tags").list.contains(text))
    yield from (pl.col("ok"), pl.col("n") < pl.col("small"), pl.col("n").eq_missing(1))
    yield ((pl.col("n") & pl.col("small")) > 0)


def arrow_ids(expression):
    """The rows that Arrow selects, with no help from its own simplifying of filters."""
    truths = ds.dataset(TABLE).to_table(columns={"truth": expression}, use_threads=False)["truth"]
    return TABLE["id"].filter(truths).to_pylist()


def polars_ids(frame, predicate):
    return frame.filter(predicate).select("id").collect()["id"].to_list()


def accepted(leaves, run, errors):
    for leaf in leaves:
        try:
            run(leaf)
        except errors:
            continue
        yield leaf


FRAME = pl.from_arrow(TABLE).lazy()
ARROW_LEAVES = list(accepted(arrow_leaves(), arrow_ids, pa.ArrowException))
if pa.__version__.startswith("21."):  # Its expressions misjudge decimals of different scales.
    ARROW_LEAVES = [leaf for leaf in ARROW_LEAVES if "1.05" not in str(leaf)]
POLARS_LEAVES = list(
    accepted(polars_leaves(), lambda leaf: polars_ids(FRAME, leaf), pl.exceptions.PolarsError)
)


def check_arrow(expression):
    expected, dataset = arrow_ids(expression), to_dataset(Recorded(TABLE.combine_chunks()))
    assert dataset.to_table(["id"], expression)["id"].to_pylist() == expected, expression
    assert dataset.count_rows(expression) == len(expected), expression


def check_polars(predicate):
    found = polars_ids(to_polars(Recorded(TABLE)), predicate)
    assert found == polars_ids(FRAME, predicate), predicate


@pytest.mark.parametrize(
    ("leaves", "check"),
    [(ARROW_LEAVES, check_arrow), (POLARS_LEAVES, check_polars)],
    ids=["arrow", "polars"],
)
def test_every_simple_condition_and_its_opposite(leaves, check):
    assert len(leaves) > 400
    for leaf in leaves:
        check(leaf)
        check(~leaf)


def combined(leaves, choose):
    def extend(inner):
        return st.one_of(
            st.builds(operator.and_, inner, inner),
            st.builds(operator.or_, inner, inner),
            st.builds(operator.invert, inner),
            st.builds(choose, inner, inner, inner),
        )

    simple = st.integers(0, len(leaves) - 1).map(leaves.__getitem__)
    return st.recursive(simple, extend, max_leaves=6)


@given(combined(ARROW_LEAVES, pc.if_else))
def test_arrow_expressions(expression):
    check_arrow(expression)


@given(combined(POLARS_LEAVES, lambda a, b, c: pl.when(a).then(b).otherwise(c)))
def test_polars_predicates(predicate):
    check_polars(predicate)


@st.composite
def sql_leaves(draw):
    names = draw(st.sampled_from(list(VALUES)))
    name = ".".join(f'"{part}"' for part in names)
    values = st.sampled_from(VALUES[names]).map(lambda value: f"'{value}'") | st.just("NULL")
    forms = [f"{name} {symbol} {{}}" for symbol in COMPARE]
    forms += [f"{name} IN ({{}}, {{}})", f"{name} BETWEEN {{}} AND {{}}", f"{name} IS NULL"]
    return draw(st.sampled_from(forms)).format(draw(values), draw(values))


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        connection.register("pushed", to_dataset(Recorded(TABLE)))
        connection.execute("CREATE TABLE copied AS SELECT * FROM pushed")
        yield connection


@given(
    st.recursive(
        sql_leaves(),
        lambda inner: (
            st.builds("({} {} {})".format, inner, st.sampled_from(["AND", "OR"]), inner)
            | inner.map("NOT ({})".format)
        ),
        max_leaves=4,
    )
)
def test_duckdb_filters(connection, where):
    try:
        expected = connection.execute(f"SELECT id FROM copied WHERE {where} ORDER BY id").fetchall()
    except duckdb.ConversionException:
        reject()
    found = connection.execute(f"SELECT id FROM pushed WHERE {where} ORDER BY id").fetchall()
    assert found == expected
