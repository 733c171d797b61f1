"""Random JSON events whose values drift from kind to kind, and conditions on them."""

from hypothesis import strategies as st

from tests.index.nested.model import Condition

NUMBERS = st.sampled_from([0, 7, 9, 85, 1200, -3, 0.5, 9.0, 1e20])
TEXTS = st.sampled_from(["timeout", "85", "9", "007", "0.5", "a b", "é\n", "x"])
TIMES = st.sampled_from(
    ["2025-03-01T10:00:00Z", "2025-03-01T10:00:00.1Z", "2025-03-01T09:30:00-01:00"]
)
SCALARS = st.one_of(NUMBERS, TEXTS, TIMES, st.booleans())
_KEYS = st.sampled_from(["a", "a", "b", "b", "A"])
# Words for null are only nested, since a whole column of times does take them as null.
VALUES = st.recursive(
    SCALARS | st.none() | st.sampled_from([[""], {"a": "-"}]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=5,
)
# Most real columns keep to one kind for a while.
_FAMILIES = [NUMBERS, TEXTS, TIMES, st.booleans(), NUMBERS | TEXTS, VALUES]
_FAMILIES += [st.fixed_dictionaries({"a": each}, optional={"b": VALUES}) for each in _FAMILIES]
_FAMILIES += [st.lists(each, max_size=3) for each in _FAMILIES[:2] + _FAMILIES[6:8]]


@st.composite
def files(draw):
    """The events of a few files. Each has its number `n`, and most have a value `v`."""
    made, count, family = [], 0, None
    for _ in range(draw(st.integers(1, 4))):
        if family is None or draw(st.booleans()):
            family = draw(st.sampled_from(_FAMILIES))
        events = draw(
            st.lists(st.fixed_dictionaries({"v": family}) | st.just({}), min_size=1, max_size=4)
        )
        made.append([{"n": n} | event for n, event in enumerate(events, count)])
        count += len(events)
    made[0][0].setdefault("v", None)
    return made


PATHS = [("v",), ("v", "a"), ("v", "b"), ("v", "A"), ("v", "a", "a"), ("v", "b", "a")]
CONDITIONS = st.builds(
    Condition,
    st.sampled_from(PATHS[:2]) | st.sampled_from(PATHS),
    st.sampled_from(["=", "!=", "<", ">=", "IN", "BETWEEN", "IS NULL"]),
    st.one_of(*(st.tuples(each, each) for each in (NUMBERS, TEXTS, TIMES, st.booleans()))),
    st.booleans(),
)
