"""How a stack file is read: the base model, its field types, and errors that say what to mend."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

T = TypeVar("T")

# A bucket's name has 63 characters for the cluster's name, the team's and an account number.
MAX_NAME_LENGTH = 24
SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class SpecError(ValueError):
    """Everything that is wrong with a spec: one line each, with the path, cause and mend."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(self.problems))


def suggest(word: str, choices: Iterable[str]) -> str:
    """The mend for a word that is not among the choices."""
    choices = sorted(choices)
    if close := get_close_matches(word, choices, n=1):
        return f'did you mean "{close[0]}"?'
    return f"choose from {', '.join(choices)}" if choices else "there are none to choose from"


@dataclass(frozen=True)
class _Mend:
    """Stands in for an unknown key's value, to carry a suggestion into Pydantic's error."""

    text: str


def explain(error: ErrorDetails) -> str:
    """One of Pydantic's errors, in the words of the stack file."""
    value = error["input"]
    if isinstance(value, _Mend):
        cause = f"unknown key; {value.text}"
    elif error["type"] == "missing":
        cause = "missing; add this key"
    elif error["type"] in ("model_type", "dict_type"):
        cause = f"should be a map of keys to values, not {value!r:.60}"
    elif error["type"] == "value_error":
        cause = error["msg"].removeprefix("Value error, ")
    else:
        cause = re.sub(r"^(Input|String|List|Value) | after validation", "", error["msg"])
        cause += "" if isinstance(value, list | dict) else f", not {value!r:.60}"
    path = "".join(
        f"[{step}]" if isinstance(step, int) else f".{step}"
        for step in error["loc"]
        if step != "[key]"
    )
    return f"{path.removeprefix('.')}: {cause}" if path else cause


def _squeeze(word: object) -> str:
    return re.sub(r"[\s_-]", "", str(word)).lower()


def _rekey(values: Mapping[Any, Any], spelling: Callable[[Any], str]) -> dict[str, Any]:
    first: dict[str, Any] = {}
    for key in values:
        if (twin := first.setdefault(spelling(key), key)) != key:
            raise ValueError(f'"{twin}" and "{key}" mean the same; keep one')
    return {name: values[key] for name, key in first.items()}


class Model(BaseModel):
    """A map in the stack file. Keys match in any case, with or without `_` and `-`."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        coerce_numbers_to_str=True,
        defer_build=True,
        extra="forbid",
        frozen=True,
        serialize_by_alias=True,
        str_strip_whitespace=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    @cache
    def _spellings(cls) -> dict[str, str]:
        return {_squeeze(name): field.alias or name for name, field in cls.model_fields.items()}

    @classmethod
    def spell(cls, key: object) -> str:
        """A key as the reference spells it."""
        return cls._spellings().get(_squeeze(key), str(key))

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Read values as a stack file gives them, or raise a SpecError."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SpecError(map(explain, error.errors())) from None

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return {} if values is None else values
        known = cls._spellings().values()
        return {
            key: value if key in known else _Mend(suggest(key, known))
            for key, value in _rekey(values, cls.spell).items()
            if value is not None or key not in known
        }


def fold(word: object) -> str:
    """A name without the case and spaces that it was typed with."""
    return str(word).strip().lower()


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        raise ValueError(
            f'"{name:.60}" is not a valid name in Kubernetes; '
            "use letters and digits, with hyphens between them"
        )
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(
            f"{len(name)} characters is too long for the AWS names made from it; "
            f"use at most {MAX_NAME_LENGTH}"
        )
    return name


def _read_count(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def parse_duration(value: object) -> timedelta:
    """Read `90s`, `1h30m` or `2d`."""
    if isinstance(value, timedelta):
        return value
    text = "".join(fold(value).split())
    if not re.fullmatch(r"(\d{1,7}(\.\d+)?[dhms]){1,4}", text):
        raise ValueError(
            f'"{value}" is not a duration; give a number and a unit: 90s, 30m, 12h, 2d'
        )
    seconds = sum(float(n) * SECONDS[unit] for n, unit in re.findall(r"([\d.]+)(\w)", text))
    if not 1 <= seconds <= 3650 * SECONDS["d"]:
        raise ValueError(f'"{value}" is out of range; give between 1s and 3650d')
    return timedelta(seconds=round(seconds))


def seconds(duration: timedelta) -> int:
    return int(duration.total_seconds())


def choice(*words: str) -> BeforeValidator:
    """Reads one of these words, in any case, with or without its hyphens."""
    spellings = {_squeeze(word): word for word in words}

    def read(value: object) -> str:
        if _squeeze(value) not in spellings:
            raise ValueError(f'"{value}" is not known; {suggest(fold(value), words)}')
        return spellings[_squeeze(value)]

    return BeforeValidator(read)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _read_names(values: Any) -> Any:
    return _rekey(values, fold) if isinstance(values, Mapping) else values


def _stripped(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


# For text: YAML reads an unquoted `true` as a flag.
AsTyped = BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)
Word = Annotated[str, AfterValidator(fold)]
Name = Annotated[Word, AfterValidator(_check_name)]
Count = Annotated[int, Field(ge=0, le=1_000_000), BeforeValidator(_read_count)]
Positive = Annotated[int, Field(ge=1, le=100_000_000), BeforeValidator(_read_count)]
Flag = Annotated[bool, BeforeValidator(_stripped)]
Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration, json_schema_input_type=str),
    PlainSerializer(lambda duration: f"{seconds(duration)}s", return_type=str),
]
# A list, for which a lone value may stand.
Many = Annotated[list[T], BeforeValidator(_listed)]
# A map whose keys are names that the user chose.
Named = Annotated[dict[Name, T], BeforeValidator(_read_names)]
