"""A model as a SavedModel for TF Serving, which takes image files or pixels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from cidatf.features.backbones import shared_copy
from cidatf.model.predictor import Predictor
from cidatf.service.formats.decoding import checked, decode, refuse_huge


class _BackboneApart(tf.train.experimental.ShardingCallback):
    """Gives a frozen backbone a file of its own, which is then equal in every version."""

    description = "The backbone, and the rest."

    def __init__(self, backbone: keras.Model) -> None:
        self._frozen = {id(variable.value) for variable in backbone.variables}

    def __call__(self, tensors: Sequence[Any]) -> list[dict[str, Any]]:
        frozen: dict[str, Any] = {}
        rest: dict[str, Any] = {}
        for each in tensors:
            shard = frozen if id(each.trackable) in self._frozen else rest
            shard[each.checkpoint_key] = {each.slice_spec: each.tensor}
        return [shard for shard in (frozen, rest) if shard]


def write_saved_model(model: Predictor, folder: Path) -> None:
    preprocessing, threshold = model.space.preprocessing, model.unknown.threshold
    # Built before tracing, since it creates variables.
    model.inference_model()

    # Traced once for both signatures.
    @tf.function(
        input_signature=[tf.TensorSpec([None, *preprocessing.shape], tf.uint8)], autograph=False
    )
    def classify(prepared: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = model.infer(prepared)
        probabilities, unknown = outputs["probabilities"], outputs["unknown"]
        decided = (
            {"decision": tf.gather(model.decisions, outputs["decision"])} if model.point else {}
        )
        return decided | {
            "label": tf.gather(model.class_names, tf.argmax(probabilities, axis=1)),
            "confidence": tf.reduce_max(probabilities, axis=1),
            "probabilities": probabilities,
            "unknown": unknown,
            "is_unknown": unknown > threshold,
        }

    def from_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        options = preprocessing.pixel_range, preprocessing.least_side
        prepared = tf.map_fn(
            lambda encoded: preprocessing(decode(encoded, *options)[None])[0],
            checked(image_bytes),
            fn_output_signature=tf.TensorSpec(preprocessing.shape, tf.uint8),
        )
        return classify(prepared)

    def from_pixels(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.control_dependencies(
            [refuse_huge(tf.reduce_prod(tf.shape(pixels, tf.int64)[1:3]))]
        ):
            return classify(preprocessing(tf.identity(pixels)))

    # Endpoints track the variables that they use. Tracking the network would store each again.
    archive = keras.export.ExportArchive()
    archive.add_endpoint("serving_default", from_files, [tf.TensorSpec([None], tf.string)])
    archive.add_endpoint("from_pixels", from_pixels, [tf.TensorSpec([None] * 4, tf.uint8)])
    backbone = model.space.cached_backbone
    shards = _BackboneApart(shared_copy(backbone)) if backbone else None
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=shards)
    archive.write_out(str(folder), options, verbose=False)
    _write_warm_up(preprocessing.shape, folder / "assets.extra" / "tf_serving_warmup_requests")


def _write_warm_up(shape: tuple[int, int, int], path: Path) -> None:
    """Requests that the server answers before it goes live. They hold no user's image."""
    blank = tf.zeros((1, *shape), tf.uint8)
    requests = [
        (
            "serving_default",
            "image_bytes",
            [tf.io.encode_jpeg(blank[0]), tf.io.encode_png(blank[0])],
        ),
        ("from_pixels", "pixels", blank),
    ]
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, name, value in requests:
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            tensor = tf.make_tensor_proto(tf.convert_to_tensor(value).numpy())
            log.predict_log.request.inputs[name].CopyFrom(tensor)
            writer.write(log.SerializeToString())
