"""What sets a view's rows apart, and from which other rows."""

from index.ui import conditions
from index.ui.cells import shortened, texts_of
from index.ui.questions import SECONDS, Answer, Comparison
from index.ui.store import Store

_MOST_VALUES = 12


def baselines(where: str | None, in_range: str | None, outer: str | None) -> Answer:
    """Return the filter of each set of rows that a view can be compared with.

    `rest` is the range's other rows, or the table's if there is no filter. `range` is the filter's
    other matches within `outer`, the range that was shown before the user zoomed in.
    """
    found = {}
    if where or in_range:
        found["rest"] = conditions.narrowed(_not(where or in_range), where and in_range)
    if in_range and outer:
        found["range"] = conditions.narrowed(where, f"{outer} AND NOT ({in_range})")
    return found


def compare(store: Store, asked: Comparison) -> Answer:
    opened = store.open(asked)
    found = opened.table.compare(
        asked.where or "TRUE", asked.baseline, _MOST_VALUES, timeout=SECONDS
    )
    values = []
    figures = found.select(["path", "count", "share", "baseline_share"]).to_pylist()
    for each, value, text in zip(figures, found["value"], texts_of(found["value"]), strict=True):
        field = opened.fields.named(each.pop("path"))
        named = {"name": field.name, "text": shortened(text)}
        values.append(each | named | conditions.for_counted(field, value))
    return {"values": values}


def _not(where: str | None) -> str:
    return f"({where}\n) IS NOT TRUE"  # A comment at the end would swallow the bracket.
