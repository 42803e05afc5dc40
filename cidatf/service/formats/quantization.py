"""A model in eight bits, for LiteRT or ONNX Runtime, with as little in floats as will do."""

import dataclasses
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from cidatf.checks.answers import Answers
from cidatf.checks.claims import tally, within_margin
from cidatf.checks.tally import HOLDS, most_share
from cidatf.errors import HeldError, InputError
from cidatf.model.predictor import Predictor
from cidatf.recipes import INT8
from cidatf.results import REJECT, REVIEW
from cidatf.service.formats.runtimes import Outputs, runner

_BATCH = 8
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
# What may lie between two convolutions without a detour through floats.
_LINKS = ("ADD", "PAD", "RELU", "MAX_POOL_2D")

# Each writes its file, and then names itself. Later ones keep more in floats, and are slower.
Attempts = Generator[str, None, None]
_WEIGHTS_ALONE = "weights"


def _layers(first: int, count: int) -> str:
    return f"{count - first} of {count} convolutions"


def _firsts(count: int) -> list[int]:
    """The first convolution in eight bits, for each attempt. A transformer has only one."""
    return sorted({round(share * count) for share in INT8.float_shares}) if count > 1 else []


def litert_attempts(converter: Callable[[], Any], file: Path, pixels: np.ndarray) -> Attempts:
    from ai_edge_litert.interpreter import Interpreter

    def samples() -> Iterator[list[np.ndarray]]:
        return ([image[None].astype(np.float32)] for image in pixels)

    def quantizing() -> Any:
        fresh = converter()
        fresh.optimizations = [tf.lite.Optimize.DEFAULT]
        return fresh

    plain = Interpreter(model_content=file.read_bytes())
    names = {tensor["index"]: tensor["name"] for tensor in plain.get_tensor_details()}
    operations = [(op["op_name"], names[op["outputs"][0]]) for op in plain._get_ops_details()]
    places = [n for n, (kind, _) in enumerate(operations) if kind in _CONVOLUTIONS]
    for first in _firsts(len(places)):
        inside = range(places[first], places[-1] + 1)
        in_floats = [
            name
            for n, (kind, name) in enumerate(operations)
            if n not in inside or kind not in _CONVOLUTIONS + _LINKS
        ]
        static = quantizing()
        static.representative_dataset = samples
        options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=in_floats)
        debugger = tf.lite.experimental.QuantizationDebugger(
            converter=static, debug_dataset=samples, debug_options=options
        )
        file.write_bytes(debugger.get_nondebug_quantized_model())
        yield _layers(first, len(places))
    file.write_bytes(quantizing().convert())
    yield _WEIGHTS_ALONE


def onnx_attempts(file: Path, pixels: np.ndarray) -> Attempts:
    import onnx
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self.images = ({"pixels": image[None].astype(np.float32)} for image in pixels)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.images, None)

    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        plain = file.rename(Path(folder, file.name))
        nodes = onnx.load(plain).graph.node
        places = [n for n, node in enumerate(nodes) if node.op_type == "Conv"]
        for first in _firsts(len(places)):
            inside = nodes[places[first] : places[-1] + 2]
            quantization.quantize_static(
                plain,
                file,
                Samples(),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                # With signed weights, the sums overflow on an x86 processor without VNNI.
                weight_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=[
                    n.name for n in inside if n.op_type in ("Conv", "Add", "Relu", "MaxPool")
                ],
            )
            yield _layers(first, len(places))
        onnx.save(_with_rounded_weights(onnx.load(plain)), file)
        yield _WEIGHTS_ALONE


def _with_rounded_weights(model: Any) -> Any:
    """With a scale for each output. ONNX Runtime's own way gives a convolution one for all."""
    from onnx import helper, numpy_helper

    graph, axes = model.graph, {"Conv": 0, "MatMul": 1}
    outputs_along = {
        node.input[1]: axes[node.op_type] for node in graph.node if node.op_type in axes
    }
    for tensor in [t for t in graph.initializer if t.name in outputs_along and len(t.dims) > 1]:
        name, weights, axis = tensor.name, numpy_helper.to_array(tensor), outputs_along[tensor.name]
        others = tuple(each for each in range(weights.ndim) if each != axis)
        scales = np.abs(weights).max(axis=others, keepdims=True) / np.float32(127) + np.float32(
            1e-12
        )
        parts = f"{name}/int8", f"{name}/scales"
        tensor.CopyFrom(
            numpy_helper.from_array(np.round(weights / scales).astype(np.int8), parts[0])
        )
        graph.initializer.append(numpy_helper.from_array(scales.ravel(), parts[1]))
        graph.node.insert(0, helper.make_node("DequantizeLinear", parts, [name], axis=axis))
    return model


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Of a file in eight bits with the model in floats.

    Attributes:
        most_loss: The exact upper bound on the share of answers that change, and so on its loss.
        is_close: Whether that is within the tolerance.
        alarms: The change in the share of images that are taken for unknown.
        let_through: Of the images that the model rejects or sends to a person, the share that it
            passes or answers.
        held_back: Of the model's other images, the share that it stops.
    """

    images: int
    agreement: float
    most_loss: float
    is_close: bool
    alarms: float
    let_through: float = 0
    held_back: float = 0

    @classmethod
    def of(
        cls, exact: Outputs, rounded: Outputs, threshold: float, stops: Sequence[int] = ()
    ) -> "Comparison":
        """`stops` are the decisions that hold an image back."""
        was, now = (np.isin(each.get("decision", -1), stops) for each in (exact, rounded))
        changes = (np.sum(rows & (was != now)) / max(rows.sum(), 1) for rows in (was, ~was))
        ours, theirs = (
            each["probabilities"].argmax(axis=1).astype(str) for each in (rounded, exact)
        )
        answers = Answers.of(before=theirs, after=ours)
        claim = within_margin("It answers alike", answers, answers.is_new, INT8.most_loss)
        before, after = (np.mean(each["unknown"] > threshold) for each in (exact, rounded))
        return cls(
            claim.images,
            1 - len(claim.rows) / claim.images,
            most_share(len(claim.rows), claim.images),
            tally(claim, answers).status == HOLDS,
            *map(float, (after - before, *changes)),
        )

    @property
    def will_do(self) -> bool:
        return self.keeps_decisions and self.is_close and abs(self.alarms) <= INT8.most_alarms

    @property
    def keeps_decisions(self) -> bool:
        return self.let_through <= INT8.most_let_through and self.held_back <= INT8.most_alarms


def first_that_will_do(
    attempts: Attempts, model: Predictor, kind: str, folder: Path, pixels: np.ndarray
) -> dict[str, Any]:
    """Leaves that file in the folder, and returns what was found of it on these pixels."""

    def answers() -> Outputs:
        run = runner(kind, folder)
        parts = [run(pixels[start : start + _BATCH]) for start in range(0, len(pixels), _BATCH)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    exact, threshold = answers(), float(model.unknown.threshold)
    has_good = bool(model.point and model.point.promise.good)
    stops = [n for n, name in enumerate(model.decisions) if name in (REVIEW, REJECT * has_good)]
    if has_good and (count := np.isin(exact["decision"], stops).sum()) < INT8.fewest_stopped:
        raise InputError(
            f"--images: to check its decisions, --int8 needs {INT8.fewest_stopped} images that the "
            f"model stops, and there are {count}. Add some defects"
        )
    for layers in attempts:
        if (found := Comparison.of(exact, answers(), threshold, stops)).will_do:
            return {"layers": layers, **dataclasses.asdict(found)}
    if not found.keeps_decisions:
        raise HeldError(
            f"in eight bits the model lets through {found.let_through:.1%} of the images that it "
            f"stops in floats, and stops {found.held_back:.1%} of the others. That breaks its "
            "operating point: export it without --int8"
        )
    raise HeldError(
        f"in eight bits the model may lose {100 * found.most_loss:.1f} points, "
        f"and takes {100 * found.alarms:+.1f} in 100 more for unknown. The limits are "
        f"{100 * INT8.most_loss:g} and {100 * INT8.most_alarms:g}, so nothing was exported. "
        "Give more --images, which make the bound closer, or export it without --int8"
    )
