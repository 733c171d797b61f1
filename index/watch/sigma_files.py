"""Reading Sigma rules from files and folders, with pySigma."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml
from sigma.collection import SigmaCollection
from sigma.correlations import SigmaCorrelationRule
from sigma.exceptions import SigmaError
from sigma.filters import SigmaFilter
from sigma.rule import SigmaRule, SigmaYAMLLoader

from index.errors import InputError, QueryError
from index.filters import Filter
from index.watch.rules import Rule, broken
from index.watch.sigma_tree import filter_of

_SUFFIXES = (".yml", ".yaml")


def read_sigma(given: Iterable[str | os.PathLike[str]]) -> list[Rule]:
    """Return the rules in some files, and at any depth in some folders.

    Raises:
        InputError: A path does not exist, or is a folder with no rule.
    """
    files = {file.resolve(): file for each in given for file in _files_at(Path(each))}
    rules, parsed, filters = [], [], []
    for file in files.values():
        try:
            documents = list(yaml.load_all(file.read_bytes(), SigmaYAMLLoader))
            if not all(isinstance(each, dict | None) for each in documents):
                raise ValueError("it is not a Sigma rule")
            own = SigmaCollection.from_dicts(
                documents, collect_errors=True, collect_filters=True, resolve_references=False
            )
            if errors := [error for each in own.filters for error in each.errors]:
                raise errors[0]
            if not (own.rules or own.filters):
                raise own.errors[0] if own.errors else ValueError("it holds no rule")
        except Exception as error:  # For YAML of an odd shape, pySigma raises errors of any kind.
            rules.append(broken(str(file), _reason(error)))
            continue
        parsed += [(file, rule) for rule in own.rules]
        filters += own.filters
    return rules + [_rule(file, rule, filters) for file, rule in parsed]


def _files_at(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"there is no file or folder of rules at {str(path)!r}")
        yield path
        return
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise InputError(f"the folder {str(path)!r} has no .yml or .yaml file")
    yield from found


def _rule(file: Path, rule: SigmaRule | SigmaCorrelationRule, filters: list[SigmaFilter]) -> Rule:
    """A fault in a rule's date, id or tags does not keep it from running."""
    if not isinstance(rule.title, str) or not rule.title.strip():
        return broken(str(file), "it has no title")
    if isinstance(rule, SigmaCorrelationRule):
        return broken(rule.title, "it is a correlation", str(file))
    if not rule.detection.condition:
        return broken(rule.title, _reason(rule.errors[-1]), str(file))
    try:
        for each in filters:
            each.apply_on_rule(rule)
        trees = [condition.parsed for condition in rule.detection.parsed_condition]
    except (SigmaError, RecursionError) as error:
        return broken(rule.title, _reason(error), str(file))
    level = None if rule.level is None else rule.level.name.lower()
    return Rule(rule.title, level, partial(_bind, trees), str(file))


def _bind(trees: list[Any], columns: Mapping[str, pa.DataType], _: list[str]) -> Filter:
    try:
        return filter_of(trees, columns)
    except RecursionError:
        raise QueryError("its condition nests too deeply") from None


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
