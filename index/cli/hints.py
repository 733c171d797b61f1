"""Offers a corrected filter, for every command that takes a table and a filter."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from index import QueryError
from index.cli.arguments import open_to_read, params_of
from index.cli.output.streams import note
from index.filters import quote_name
from index.filters.hints import corrections
from persist import PersistError


@contextmanager
def hinting(given: Mapping[str, Any]) -> Iterator[None]:
    """Run a command that was given these arguments. A hint for its error becomes a note of that."""
    where = given.get("where") if given.get("table") else None
    for meant in corrections(where, None, (), lambda _: None) if where else ():
        note(f"note: did you mean: {meant}")
    try:
        yield
    except QueryError as error:
        with suppress(PersistError, QueryError):  # The first error is the one to report.
            for meant in _corrections(where, given) if where else ():
                error.add_note(f"did you mean: {meant}")
        raise


def _corrections(where: str, given: Mapping[str, Any]) -> list[str]:
    params = params_of(given.get("param"), where)
    with open_to_read(given["store"]) as database:
        table = database.table(given["table"], given.get("as_of"))
        try:
            table.explain(where, params)
        except QueryError as error:
            paths = table.fields().sort_by([("count", "descending")])["path"].to_pylist()
            names = [*paths, *map(quote_name, table.schema.names)]
            return corrections(where, error, names, lambda each: table.explain(each, params))
    return []  # The mistake was in another argument.
