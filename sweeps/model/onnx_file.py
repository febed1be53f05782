"""A model as an ONNX graph from raw columns to predictions, in standard operators only."""

import functools
import itertools
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import DamagedError, InputError
from sweeps.model.files import METADATA_KEY, Member, Tensors, describe, prefixes, tensors_of
from sweeps.table.encoding import MIN_PROBABILITY, Classes, Encoding, Quantities
from sweeps.table.features import Category, Date, Feature, Number
from sweeps.table.matching import lost_in_floats, truth_of, twins
from sweeps.table.preparation import FARTHEST, SOFT_LIMIT
from sweeps.table.reading.notation import (
    ERRORS,
    SHORT_CODE,
    TRUTHS,
    Notation,
    label_key,
    label_number,
)

try:
    import onnx
    from google.protobuf.message import DecodeError
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise InputError("ONNX files need the onnx package. Run: pip install onnx") from None

_OPSET = 20  # the first with RegexFullMatch
_IR_VERSION = 9
_UNITS = {
    "linear": "Identity",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "relu": "Relu",
    "softmax": "Softmax",
}
_ISO_DATE = r"\d\d\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(?:{})?)?"
_SPACE = r"[\s\pZ]"
_DOUBLE, _STRING, _INT64 = TensorProto.DOUBLE, TensorProto.STRING, TensorProto.INT64


class _Graph:
    """Collects nodes. A value is its name; a number or an array in its place is a constant."""

    def __init__(self, reserved: Sequence[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self._taken = set(reserved)
        self._made: dict[Hashable, str] = {}  # so that a blend's members share what they can
        self._numbers = itertools.count()

    def fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def constant(self, value: Any, name: str | None = None) -> str:
        array = np.asarray(value)
        key = name or (array.dtype.str, repr(array.tolist()))
        if key not in self._made:
            self._made[key] = self.fresh(name or f"constant.{next(self._numbers)}")
            self.constants.append(numpy_helper.from_array(array, self._made[key]))
        return self._made[key]

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in arguments]
        key = (operator, *names, *attributes.items())
        if key not in self._made:
            self._made[key] = result = self.fresh(f"{operator}.{next(self._numbers)}")
            counts = [self.fresh(f"{result}.counts")] if operator == "StringSplit" else []
            self.nodes.append(helper.make_node(operator, names, [result, *counts], **attributes))
        return self._made[key]

    def column(self, name: str, element: int) -> str:
        """Declare an input of shape (rows,), and return it as (rows, 1)."""
        self.inputs.append(helper.make_tensor_value_info(name, element, ["rows"]))
        return self("Unsqueeze", name, [1])

    def output(self, name: str, value: str, element: int, *shape: int) -> None:
        name = self.fresh(name)
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, element, ["rows", *shape]))


def onnx_file(members: Sequence[Member], whole: Encoding) -> bytes:
    """`whole` has the members' columns, with all their labels."""
    features, target = whole.features, whole.target
    graph = _Graph([feature.name for feature in features])
    columns = [graph.column(feature.name, _element(feature)) for feature in features]
    for feature, declared in zip(features, graph.inputs, strict=True):
        if isinstance(feature, Number) and feature.seen and feature.seen.mark:
            declared.doc_string = f"5 stands for 5 {feature.seen.mark}"
    tensors = tensors_of(members)
    names = {name: graph.constant(tensor, name) for name, tensor in tensors.items()}
    inputs = functools.cache(functools.partial(_inputs, graph, columns))
    terms = []
    for prefix, (network, encoding, share) in zip(prefixes(len(members)), members, strict=True):
        values = inputs(encoding, helper.np_dtype_to_tensor_dtype(network.layers[0].weight.dtype))
        units = [network.activation] * (len(network.layers) - 1) + [network.output]
        for index, unit in enumerate(units):
            layer = [names[name] for name in names if name.startswith(f"{prefix}.{index}.")]
            values = graph(_UNITS[unit], graph("Gemm", values, *layer, transB=1))
        decoded = _decoded(graph, encoding.target, graph("Cast", values, to=_DOUBLE))
        terms.append(graph("Mul", decoded, share))
    _outputs(graph, target, graph("Sum", *terms))

    proto = helper.make_model(
        helper.make_graph(graph.nodes, "gdsweep", graph.inputs, graph.outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="gdsweep",
    )
    helper.set_model_props(proto, {METADATA_KEY: describe(members, tensors)})
    return proto.SerializeToString()


def parse_onnx(source: str, content: bytes) -> tuple[Tensors, Mapping[str, str]]:
    """The layers' tensors and the metadata of an ONNX file."""
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        raise DamagedError(
            f"{source} is damaged, or is not an ONNX file. Write one with `sweep export`."
        ) from None
    tensors = {
        tensor.name.rstrip("_"): numpy_helper.to_array(tensor)
        for tensor in model.graph.initializer
        if tensor.name.startswith(("layers.", "members."))
        and tensor.data_location == TensorProto.DEFAULT
    }
    return tensors, {entry.key: entry.value for entry in model.metadata_props}


def _element(feature: Feature) -> int:
    if isinstance(feature, Category):
        numbers = [label_number(label) for label in feature.labels]
        exact = not lost_in_floats(feature.labels, feature.match_case)
        return _DOUBLE if numbers and None not in numbers and exact else _STRING
    return _STRING if isinstance(feature, Date) else _DOUBLE


def _inputs(graph: _Graph, columns: Sequence[str], encoding: Encoding, element: int) -> str:
    notation = Notation(encoding.missing)
    parts = []
    for feature, column, declared in zip(encoding.features, columns, graph.inputs, strict=True):
        if isinstance(feature, Date):
            parts += _date(graph, feature, column, notation)
        elif isinstance(feature, Number):
            missing = _is_missing(graph, column, notation.missing_numbers)
            parts += _scaled(graph, feature, column, missing)
        elif declared.type.tensor_type.elem_type == _DOUBLE:
            parts += _codes(graph, feature, column, notation)
        else:
            parts += _labels(graph, feature, column, notation)
    return graph("Concat", *(graph("Cast", part, to=element) for part in parts), axis=1)


def _is_missing(graph: _Graph, values: str, markers: Sequence[float]) -> str:
    missing = graph("IsNaN", values)
    for marker in markers:
        missing = graph("Or", missing, graph("Equal", values, marker))
    return missing


def _scaled(graph: _Graph, feature: Number, values: str, missing: str) -> list[str]:
    filled = graph("Where", missing, feature.fill, feature.fill if feature.constant else values)
    scaled = graph("Div", graph("Sub", filled, feature.offset), feature.scale)
    if feature.limited:
        scaled = graph("Clip", scaled, -FARTHEST, FARTHEST)
        squared = graph("Div", graph("Mul", scaled, scaled), SOFT_LIMIT**2)
        scaled = graph("Div", scaled, graph("Sqrt", graph("Add", squared, 1.0)))
    parts = [scaled, *[missing] * feature.indicator]
    if feature.edges:
        ramps = graph("Div", graph("Sub", filled, feature.edges[:-1]), np.diff(feature.edges))
        parts.append(graph("Sub", graph("Clip", ramps, 0.0, 1.0), feature.means))
    return parts


def _date(graph: _Graph, feature: Date, texts: str, notation: Notation) -> list[str]:
    missing = _matches(graph, texts, _missing_pattern(notation))
    # Casting the word to a number fails the run, so that no other form of date is misread.
    others = graph("Where", missing, _text("1970-01-01"), _text("not-an-ISO date"))
    pattern = _ISO_DATE.format("|".join(_zones(feature)))
    texts = graph("Where", graph("RegexFullMatch", texts, pattern=pattern), texts, others)
    texts = graph("Gather", graph("StringSplit", texts, delimiter="+"), 0, axis=2)
    for separator in "-T:Z":
        texts = _spaced(graph, texts, separator)
    words = graph("StringSplit", graph("StringConcat", texts, _text(" 0 0 0")))
    year, month, day, hour, minute, second = (
        graph("Cast", graph("Gather", words, index, axis=2), to=_INT64 if index < 5 else _DOUBLE)
        for index in range(6)
    )
    days = _days_since_1970(graph, year, month, day)
    minutes = graph("Add", graph("Mul", graph("Add", graph("Mul", days, 24), hour), 60), minute)
    seconds = graph("Add", graph("Cast", graph("Mul", minutes, 60), to=_DOUBLE), second)
    weekday = graph("Mod", graph("Add", days, 3), 7)
    return _scaled(graph, feature, seconds, missing) + [
        graph("And", graph("Equal", part, levels), graph("Not", missing))
        for part, levels in [
            (weekday, feature.weekdays),
            (month, feature.months),
            (hour, feature.hours),
        ]
        if levels
    ]


def _zones(feature: Date) -> list[str]:
    """Patterns of the offsets of training. A time that has one is taken as it is written."""
    offsets = feature.seen.offsets if feature.seen else ()
    patterns = ["Z"] if not offsets or 0 in offsets else []
    for offset in offsets:
        hours, minutes = divmod(int(abs(offset)) // 60, 60)
        patterns.append(f"[{'-' if offset < 0 else '+'}]{hours:02}:?{minutes:02}")
    return patterns


def _spaced(graph: _Graph, texts: str, separator: str) -> str:
    """`texts` with spaces for two separators, cut at a third. ONNX can't replace text."""
    parts = graph(
        "StringSplit", graph("StringConcat", texts, _text(separator * 2)), delimiter=separator
    )
    joined, *rest = (graph("Gather", parts, index, axis=2) for index in range(3))
    for part in rest:
        joined = graph("StringConcat", graph("StringConcat", joined, _text(" ")), part)
    return joined


def _days_since_1970(graph: _Graph, year: str, month: str, day: str) -> str:
    """Counts in years that start in March, so that a leap day is the last of its year."""
    months = graph("Add", graph("Mul", year, 12), graph("Sub", month, 3))
    years = graph("Div", months, 12)
    days = graph("Div", graph("Add", graph("Mul", graph("Mod", months, 12), 153), 2), 5)
    days = graph("Add", days, graph("Div", graph("Mul", years, 1_461), 4))
    days = graph("Add", graph("Sub", days, graph("Div", years, 100)), graph("Div", years, 400))
    return graph("Sub", graph("Add", days, day), 719_469)


def _text(text: str) -> NDArray[Any]:
    return np.array(text, object)


def _codes(graph: _Graph, feature: Category, values: str, notation: Notation) -> list[str]:
    numbers = [label_number(label) for label in feature.labels]
    missing = _is_missing(graph, values, notation.missing_numbers)
    return [graph("Equal", values, numbers)] * bool(numbers) + [missing] * feature.indicator


def _labels(graph: _Graph, feature: Category, values: str, notation: Notation) -> list[str]:
    shared = twins(feature.labels, feature.match_case)
    patterns = [_label_pattern(feature, label, label in shared) for label in feature.labels]
    patterns += [_missing_pattern(notation, feature.labels)] * feature.indicator
    return [_matches(graph, values, pattern) for pattern in patterns]


def _label_pattern(feature: Category, label: str, exact: bool) -> str:
    """Matches the spellings that `codes_among` takes for `label`."""
    if feature.truths:
        words = "|".join(word for word, truth in TRUTHS.items() if truth == truth_of(label))
        return rf"(?i:{words})(?:\.0*)?"
    key = label_key(label, feature.match_case, exact)
    if number := re.fullmatch(r"(-?)(0|[1-9]\d*)(\.\d+)?", key):
        sign, whole, fraction = number.groups()
        zeros = "" if exact else "0*"
        return sign + zeros + whole + (re.escape(fraction) + zeros if fraction else r"(?:\.0*)?")
    return _pattern(label.removesuffix("."), feature.match_case) + r"\.?"


def _matches(graph: _Graph, texts: str, pattern: str) -> str:
    """ONNX has no operator that trims text, but its regular expressions can allow for spaces."""
    return graph("RegexFullMatch", texts, pattern=f"{_SPACE}*(?:{pattern}){_SPACE}*")


def _missing_pattern(notation: Notation, labels: Sequence[str] = ()) -> str:
    markers = [text for text in ("", *ERRORS, *notation.missing) if text not in labels]
    return "|".join(_pattern(text, len(text) <= SHORT_CODE) for text in markers)


def _pattern(text: str, match_case: bool) -> str:
    words = f"{_SPACE}+".join(re.escape(word) for word in text.split())
    return words if match_case else f"(?i:{words})"


def _decoded(graph: _Graph, target: Quantities | Classes, outputs: str) -> str:
    if isinstance(target, Quantities):
        values = graph("Add", graph("Mul", outputs, target.scales), target.offsets)
        if target.transform:
            values = graph("Exp", values)
        return graph("Sub", values, 1.0) if target.transform == "log1p" else values
    if target.width == 1:
        outputs = graph("Concat", graph("Sub", 1.0, outputs), outputs, axis=1)
    shares = graph("Max", outputs, MIN_PROBABILITY)
    return graph("Div", shares, graph("ReduceSum", shares, [1]))


def _outputs(graph: _Graph, target: Quantities | Classes, predicted: str) -> None:
    if isinstance(target, Quantities):
        for index, name in enumerate(target.names):
            graph.output(name, graph("Gather", predicted, index, axis=1), _DOUBLE)
        return
    likeliest = graph("ArgMax", predicted, axis=1, keepdims=0)
    graph.output(
        target.names[0], graph("Gather", np.array(target.labels, object), likeliest), _STRING
    )
    graph.output("probabilities", predicted, _DOUBLE, len(target.labels))
