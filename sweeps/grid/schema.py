"""The JSON Schema of grid files, derived from the declarations that validate them."""

import math
from collections.abc import Iterable
from typing import Any

from gdengine.config import Parameter
from sweeps.grid.axes import ALIASES, DEFAULTS, HYPERPARAMETERS
from sweeps.grid.spec import GridSpec

Schema = dict[str, Any]


def grid_schema(methods: Iterable[str]) -> Schema:
    schema = GridSpec.model_json_schema()
    axes = {name: _axis(name) for name in HYPERPARAMETERS}
    aliases = {alias: axes[name] for alias, name in ALIASES.items()}
    schema["$defs"]["Axes"] = _mapping(axes | aliases)
    schema["$defs"]["SearchSpec"]["properties"]["method"]["enum"] = [*methods]
    block = {"$ref": "#/$defs/Axes"}
    numbers = _list({"type": "number"})
    layer = _mapping({"weight": _list(numbers), "bias": numbers}, required=["weight"])
    schema["properties"]["grid"]["anyOf"] = [block, _list(block)]
    schema["properties"]["initial_weights"]["anyOf"] = [{"type": "string"}, _list(layer)]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _axis(name: str) -> Schema:
    parameter = HYPERPARAMETERS[name]
    forms: list[Schema] = []
    ranges = []
    if parameter.words:
        forms.append({"enum": [*parameter.words, *["none"] * (None in parameter.words)]})
    if parameter.kind is bool:
        forms.append({"type": "boolean"})
    elif parameter.kind is not None:
        number = _number(parameter)
        forms.append(number)
        if parameter.kind is tuple:
            forms.append({"type": "array", "items": number})
        spacing = {
            "count": {"type": "integer", "minimum": 1},
            "step": {"type": number["type"], "exclusiveMinimum": 0},
            "log": {"type": "boolean"},
        }
        ranges.append(_mapping({"from": number, "to": number} | spacing, required=["from", "to"]))
    axis = {"description": parameter.help, "anyOf": [*forms, _list({"anyOf": forms}), *ranges]}
    return axis if name in ("output", "loss") else axis | {"default": DEFAULTS[name]}


def _number(parameter: Parameter) -> Schema:
    schema: Schema = {"type": "number" if parameter.kind is float else "integer"}
    for bound, word in ((parameter.low, "minimum"), (parameter.high, "maximum")):
        if math.isfinite(bound):
            schema[f"exclusive{word.title()}" if bound in parameter.exclusive else word] = bound
    return schema


def _mapping(properties: Schema, **more: Any) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items, "minItems": 1}
