"""Pulumi's wire encoding of properties, as plain data."""

from __future__ import annotations

from typing import Any

from google.protobuf.struct_pb2 import Struct, Value

SIGNATURE = "4dabf18193072939515e22adb298388d"
SECRET = "1b47061264138c4ac30d75fd1eb44270"
REFERENCE = "5cf8f73096256a8f31e491e813e4eb8e"


def encode(properties: dict[str, Any]) -> Struct:
    message = Struct()
    message.update(properties)
    return message


def decode(message: Struct) -> dict[str, Any]:
    return {key: _plain(value) for key, value in sorted(message.fields.items())}


def secret_keys(message: Struct) -> frozenset[str]:
    mark = SECRET.encode()
    fields = message.fields.items()
    return frozenset(key for key, value in fields if mark in value.SerializeToString())


def _plain(value: Value) -> Any:
    match value.WhichOneof("kind"):
        case "string_value":
            return value.string_value
        case "struct_value":
            return _unwrap(decode(value.struct_value))
        case "list_value":
            return [_plain(item) for item in value.list_value.values]
        case "number_value":
            number = value.number_value
            return int(number) if number.is_integer() else number
        case "bool_value":
            return value.bool_value
    return None


def _unwrap(fields: dict[str, Any]) -> Any:
    """A secret gives its value, and a resource its ID or URN, as the engine shows it to a pack."""
    signature = fields.get(SIGNATURE)
    if signature == SECRET:
        return fields.get("value")
    if signature == REFERENCE:
        return fields.get("id") or fields["urn"]
    return fields
