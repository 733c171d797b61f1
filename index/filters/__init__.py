"""SQL filters, compiled to a tree of conditions on paths."""

from index.filters.any_kind import Compares
from index.filters.compiler import compile_filter, uses_now
from index.filters.conditions import WHOLE_ROW, Among, Condition, IsNull, Like, Search
from index.filters.names import resolve_column, resolve_path
from index.filters.paths import Path, path_at, whole_column
from index.filters.quoting import literal, quote_name
from index.filters.tree import (
    FALSE,
    TRUE,
    And,
    ComparePaths,
    Fails,
    Filter,
    Or,
    conditions_of,
    fingerprint,
    paths_of,
)

__all__ = [
    "FALSE",
    "TRUE",
    "WHOLE_ROW",
    "Among",
    "And",
    "ComparePaths",
    "Compares",
    "Condition",
    "Fails",
    "Filter",
    "IsNull",
    "Like",
    "Or",
    "Path",
    "Search",
    "compile_filter",
    "conditions_of",
    "fingerprint",
    "literal",
    "path_at",
    "paths_of",
    "quote_name",
    "resolve_column",
    "resolve_path",
    "uses_now",
    "whole_column",
]
