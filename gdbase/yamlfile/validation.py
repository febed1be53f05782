"""pydantic's complaints about a document, as one key and one plain sentence."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from gdbase.wording import Key, either, nearest, shown

# What a value must be, by the start of pydantic's error type; the fields come from its context.
_EXPECTED = {
    "string_type": "text",
    "path_type": "a path",
    "int_": "a whole number",
    "float_": "a number",
    "finite_number": "a finite number",
    "bool_": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_": "a mapping of keys to values",
    "none_required": "empty",
    "literal_error": "{expected}",
    "enum": "{expected}",
    "greater_than_equal": "at least {ge:,}",
    "greater_than": "above {gt:,}",
    "less_than_equal": "at most {le:,}",
    "less_than": "below {lt:,}",
    "too_short": "at least {min_length:,} long",
    "too_long": "at most {max_length:,} long",
    "string_too_short": "at least {min_length:,} long",
    "string_too_long": "at most {max_length:,} long",
}
_MOST_CONSIDERED = 1_000


def explain(error: ValidationError, model: type[BaseModel], data: Any) -> tuple[Key, str]:
    """Choose the most telling complaint about `data`, and return its key and its wording."""
    found = [
        (_key_in(data, problem), problem)
        for problem in error.errors(include_url=False)[:_MOST_CONSIDERED]
    ]
    # A misspelt key explains a missing one, and of a union's branches the one that got furthest
    # is the one that was meant.
    for key, problem in found:
        if problem["type"] == "extra_forbidden":
            return key, f"unknown key. {nearest(key[-1], _keys_at(model, key[:-1]))}"
    first = found[0][0]
    key = max((key for key, _ in found if key[: len(first)] == first), key=len)
    return key, _wording([problem for other, problem in found if other == key])


def _wording(problems: list[Any]) -> str:
    """Word the complaints about one value: one from each branch, if its type is a union."""
    for problem in problems:
        if problem["type"] == "missing":
            return "is missing. Add it."
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
    value = problems[0]["input"]
    expected = dict.fromkeys(filter(None, map(_expected, problems)))
    if not expected:
        return f"is {shown(value)}. {problems[0]['msg']}."
    remedy = ""
    if "text" in expected and isinstance(value, int | float):
        remedy = " Put it in quotes."
    elif "a whole number" in expected and isinstance(value, str) and value.isdecimal():
        remedy = " Remove the quotes."
    return f"is {shown(value)}, but must be {either(expected)}.{remedy}"


def _expected(problem: Any) -> str | None:
    for start, words in _EXPECTED.items():
        if problem["type"].startswith(start):
            return words.format_map(problem.get("ctx", {})).replace("'", "")
    return None


def _key_in(data: Any, problem: Any) -> Key:
    """The problem's location without the names that pydantic gives to a union's branches."""
    key: list[str | int] = []
    for position, part in enumerate(problem["loc"], start=1):
        if (isinstance(data, dict) and part in data) or (
            isinstance(data, list) and part in range(len(data))
        ):
            data = data[part]
            key.append(part)
        elif problem["type"] == "missing" and position == len(problem["loc"]):
            key.append(part)
    return tuple(key)


def _keys_at(annotation: Any, key: Key) -> Iterator[str]:
    """The field names of every model that `annotation` allows at `key`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            if not key:
                yield field.alias or name
            elif key[0] == (field.alias or name):
                yield from _keys_at(field.annotation, key[1:])
    elif isinstance(origin, type) and issubclass(origin, Mapping | list | tuple):
        for argument in arguments if key else ():
            yield from _keys_at(argument, key[1:])
    else:
        for argument in arguments:
            yield from _keys_at(argument, key)
