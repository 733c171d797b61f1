"""How the values of a typed map become bytes, and which values a type refuses."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from persist.errors import RejectedError


class ValueCodec:
    """MessagePack for values of one type. What would not read back as that type is refused."""

    name = "msgpack"

    def __init__(self, kind: Any) -> None:
        try:
            self.decode = msgspec.msgpack.Decoder(kind, dec_hook=_from_plain).decode
        except (TypeError, NameError) as error:
            raise RejectedError(f"a map cannot hold values of type {kind!r}: {error}") from error
        self._is_typed = kind is not Any

    def encode(self, value: Any) -> bytes:
        read = self.decode(data := self.plain(value))
        for name, known in _dropped_keys(value, read) if self._is_typed else ():
            raise ValueError(f"it has no field {name!r}. It has {', '.join(map(repr, known))}")
        return data

    def plain(self, value: Any) -> bytes:
        """Encode a value without checking it."""
        return msgspec.msgpack.encode(value, enc_hook=_to_plain)


def _is_model(kind: Any) -> bool:
    """Say whether a class is a pydantic model, without importing pydantic."""
    return hasattr(kind, "model_validate")


def _to_plain(value: Any) -> Any:
    if not _is_model(type(value)):
        raise TypeError(f"objects of type {type(value).__name__} cannot be stored")
    return msgspec.Raw(
        msgspec.msgpack.encode(
            value.model_dump(by_alias=True, round_trip=True), enc_hook=_field_to_plain
        )
    )


def _field_to_plain(value: Any) -> Any:
    """Convert what a model may hold and MessagePack cannot, such as a URL or a path."""
    from pydantic_core import to_jsonable_python

    # A secret's usual form is a row of stars, which would lose it.
    secret = getattr(value, "get_secret_value", None)
    return secret() if secret else to_jsonable_python(value)


def _from_plain(kind: Any, plain: Any) -> Any:
    # msgspec refuses anything else, as it is no instance of `kind`.
    return kind.model_validate(plain) if _is_model(kind) else plain


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """Return a record's values by the names under which they are stored, if it is a record."""
    if isinstance(value, dict):
        return value
    if isinstance(value, msgspec.Struct):
        tag = value.__struct_config__.tag_field
        stored = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        return dict(stored) | ({tag: None} if tag else {})
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if attributes := getattr(type(value), "__attrs_attrs__", None):
        return {field.name: getattr(value, field.name) for field in attributes}
    if _is_model(type(value)):
        return _model_fields(value)
    return None


def _model_fields(model: Any) -> Mapping[Any, Any] | None:
    kind = type(model)
    if kind.__pydantic_root_model__:
        return _fields(model.root)
    fields = dict(model.model_extra or {})
    settings = kind.model_config
    by_name = settings.get("populate_by_name") or settings.get("validate_by_name")
    for name, field in kind.model_fields.items():
        alias = field.validation_alias or name
        names = [*getattr(alias, "choices", [alias]), *[name] * bool(by_name)]
        fields |= {getattr(each, "path", [each])[0]: getattr(model, name) for each in names}
    return fields


def _dropped_keys(given: Any, read: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Yield each key of a dict in `given` that reading has dropped, with the keys that it knows."""
    if isinstance(given, list | tuple) and isinstance(read, list | tuple):
        for pair in zip(given, read, strict=False):
            yield from _dropped_keys(*pair)
    elif (ours := _fields(given)) is not None and (theirs := _fields(read)) is not None:
        if isinstance(read, dict) and len(ours) == len(theirs):  # Its keys may have a new type.
            theirs = {**dict(zip(ours, theirs.values(), strict=True)), **theirs}
        for name, value in ours.items():
            if name in theirs:
                yield from _dropped_keys(value, theirs[name])
            elif isinstance(given, dict):
                yield name, list(theirs)
