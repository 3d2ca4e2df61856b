"""Values that a preview does not know yet."""

from __future__ import annotations

from typing import Any, NoReturn

# What the engine sends in place of an unknown bool, number, string, list, asset, archive or map.
SENTINELS = frozenset(
    {
        "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
        "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
        "04da6b54-80e4-46f7-96ec-b56ff0331ba9",
        "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
        "030794c1-ac77-496b-92df-f27374a8bd58",
        "e48ece36-62e2-4504-bad9-02848725956a",
        "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
    }
)


class Undecided(Exception):
    """A rule needs something that it cannot see. The argument says what."""


class Unknown:
    """Raises Undecided on any use, so that no rule can mistake it for a value."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __repr__(self) -> str:
        return f"Unknown({self._path!r})"

    def _refuse(self, *_: object) -> NoReturn:
        raise Undecided(f"{self._path} is not known until the update")

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse
    __getattr__ = __getitem__ = __contains__ = __iter__ = __len__ = _refuse
    __str__ = __format__ = __float__ = __int__ = __or__ = __ror__ = _refuse


def marked(value: Any, path: str = "") -> Any:
    """A copy, with an Unknown for each of the engine's sentinels."""
    if isinstance(value, dict):
        return {key: marked(item, f"{path}.{key}" if path else key) for key, item in value.items()}
    if isinstance(value, list):
        return [marked(item, path) for item in value]
    return Unknown(path) if isinstance(value, str) and value in SENTINELS else value


def given(value: Any) -> bool:
    """Whether an input is set, where any value will do, such as the ARN of a key yet to be made."""
    return isinstance(value, Unknown) or bool(value)
