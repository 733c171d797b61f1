"""The rules that `detect` is given: filters by name, and Sigma files."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, NoReturn

import pyarrow as pa

from index.errors import InputError, QueryError
from index.filters import Filter, compile_filter, paths_of
from index.format.manifest import Field, Manifest
from index.notes import note
from index.query.live import Params
from index.values.display import printable
from persist.bulk import check_name

_Given = Mapping[str, str] | str | os.PathLike[str]
Rules = _Given | Iterable[_Given]
Columns = Mapping[str, pa.DataType]


class Rule(NamedTuple):
    """`bind` gives its filter and adds any notes to a list, or it raises `QueryError`."""

    name: str
    level: str | None
    bind: Callable[[Columns, list[str]], Filter]
    file: str = ""


def broken(name: str, reason: str, file: str = "") -> Rule:
    def refuse(*_: object) -> NoReturn:
        raise QueryError(reason)

    return Rule(name, None, refuse, file)


def read_rules(given: Rules, params: Params, now: int) -> list[Rule]:
    """Raise `InputError` unless there are rules, each with a name of its own."""
    if isinstance(given, Mapping | str | bytes) or not isinstance(given, Iterable):
        given = [given]
    rules, paths = [], []
    for each in given:
        if isinstance(each, Mapping):
            rules += [_filter_rule(name, where, params, now) for name, where in each.items()]
        elif isinstance(each, str | os.PathLike) and os.fspath(each):
            paths.append(each)
        else:
            raise InputError(f"rules must be paths, or map names to filters, not {each!r:.80}")
    if paths:
        rules += _sigma_rules(paths)
    if not rules:
        raise InputError("there is no rule to run")
    known: dict[str, Rule] = {}
    for rule in rules:
        if (other := known.setdefault(rule.name, rule)) is not rule:
            places = " and ".join(repr(each.file) for each in (other, rule) if each.file)
            raise InputError(
                f"two rules are named {rule.name!r}{places and f' (in {places})'}. "
                "Each needs its own name, under which its position is kept"
            )
    return rules


def runnable(rules: list[Rule], manifest: Manifest) -> list[tuple[Rule, Filter]]:
    """Return the rules that can run, with their filters, and write a note for each other one.

    Raises:
        QueryError: None can run.
    """
    columns, found, notes = manifest.query_types, [], []
    renamed = {
        name: field
        for field in manifest.by_name.values()
        for name in field.former_names
        if name.lower() not in map(str.lower, columns)
    }
    for rule in rules:
        lacking: list[str] = []
        place = f" ({rule.file})" if rule.file else ""
        try:
            _check_names(rule, columns, renamed)
            found.append((rule, rule.bind(columns, lacking)))
        except QueryError as error:
            cause = str(error).partition("\n")[0]  # The further lines draw the filter.
            notes.append(printable(f"the rule {rule.name!r}{place} cannot run: {cause}"))
        else:
            notes += [f"in the rule {rule.name!r}, {each}" for each in dict.fromkeys(lacking)]
    if not found:
        raise QueryError("\n".join(notes))
    for text in notes:
        note(text)
    return found


def _check_names(rule: Rule, columns: Columns, renamed: Mapping[str, Field]) -> None:
    """A rule that took a renamed column for null would pass its matches for good."""
    if renamed:
        former = {name: field.query_type for name, field in renamed.items()}
        used = {path.column for path in paths_of(rule.bind({**columns, **former}, []))}
        if (name := min(used & renamed.keys(), default=None)) is not None:
            raise QueryError(f"the column {name!r} was renamed to {renamed[name].name!r}")


def _filter_rule(name: str, where: str, params: Params, now: int) -> Rule:
    check_name("rule", name)
    if not isinstance(where, str):
        raise InputError(f"the rule {name!r} must be a filter, not {where!r:.80}")

    def bind(columns: Columns, lacking: list[str]) -> Filter:
        return compile_filter(where, params, columns, now, lacking=lacking)

    return Rule(name, None, bind)


def _sigma_rules(paths: list[str | os.PathLike[str]]) -> list[Rule]:
    try:
        from index.watch.sigma_files import read_sigma
    except ImportError as error:
        raise ImportError("Sigma rules need pySigma: pip install 'bitstrata[sigma]'") from error
    return read_sigma(paths)
