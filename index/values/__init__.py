"""Column types and their values: stored forms, changes of type, sortable keys, and value sets."""

from index.values.conversion import convert
from index.values.domain import has_ordinals, is_keyed
from index.values.drift import NeedsText, always_converts, common_type, type_for
from index.values.json_text import without_empty_structs
from index.values.keys import decode_keys, encode_keys, ordinals
from index.values.names import parse_type
from index.values.recasting import as_retyped, recast
from index.values.sets import ValueSet
from index.values.types import (
    LOOSE,
    canonical,
    element_type,
    is_json,
    is_number,
    is_text,
    show_type,
    widen,
)

__all__ = [
    "LOOSE",
    "NeedsText",
    "ValueSet",
    "always_converts",
    "as_retyped",
    "canonical",
    "common_type",
    "convert",
    "decode_keys",
    "element_type",
    "encode_keys",
    "has_ordinals",
    "is_json",
    "is_keyed",
    "is_number",
    "is_text",
    "ordinals",
    "parse_type",
    "recast",
    "show_type",
    "type_for",
    "widen",
    "without_empty_structs",
]
