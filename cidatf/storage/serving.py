"""Exports classifiers as numbered SavedModels for TF Serving."""

import json
from pathlib import Path

import filelock
import keras
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from cidatf.errors import InputError
from cidatf.networks.backbones import shared_copy
from cidatf.networks.classifier import Classifier
from cidatf.networks.layers import never_alone
from cidatf.networks.novelty import FALSE_ALARM_RATE
from cidatf.storage.atomic import scratch, write_json
from cidatf.storage.decoding import checked, decode, refuse_huge
from cidatf.storage.model_folder import Lineage

_OWNER = "lineage.json"


class ExportFolder:
    """A folder that a server watches. It belongs to one lineage of models."""

    def __init__(self, path: Path, lineage: Lineage) -> None:
        """Checks that the lineage may export here."""
        self.path, self.lineage = path, lineage
        if not next(p for p in (path, *path.absolute().parents) if p.exists()).is_dir():
            raise InputError(f"--export_dir: {str(path)!r} is not a folder")
        if (path / _OWNER).is_file():
            foreign = json.loads((path / _OWNER).read_text(encoding="utf-8"))["id"] != lineage.id
        else:
            foreign = bool(_versions(path))
        if foreign:
            raise InputError(
                f"--export_dir: {str(path)!r} holds the exports of an unrelated model; "
                "choose another folder, or pass --noexport"
            )

    def add(self, classifier: Classifier, role: str = "") -> Path:
        """Exports as the next version under `role`. A server never sees half of one."""
        write_json(self.path / _OWNER, {"name": self.lineage.name, "id": self.lineage.id})
        folder = self.path / role
        with scratch(folder / "export") as draft:
            _write_saved_model(classifier, draft)
            with filelock.FileLock(self.path / ".lock"):
                return draft.rename(folder / str(max(_versions(folder), default=0) + 1))


def _versions(folder: Path) -> list[int]:
    return [int(child.name) for child in folder.glob("*") if child.name.isdecimal()]


def _write_saved_model(classifier: Classifier, folder: Path) -> None:
    architecture, novelty = classifier.architecture, classifier.novelty
    preprocessing = architecture.preprocessing
    assert novelty is not None
    frozen = architecture.backbone if architecture.frozen else None
    backbone = shared_copy(frozen) if frozen else None

    # Traced once for both signatures.
    @tf.function(
        input_signature=[tf.TensorSpec([None, *preprocessing.shape], tf.uint8)], autograph=False
    )
    def classify(prepared: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = tf.cast(prepared, tf.float32)
        if backbone is not None:
            # Rounded as the cache rounds them.
            inputs = tf.cast(tf.cast(never_alone(backbone, inputs), tf.float16), tf.float32)
        probabilities, features = classifier.split(never_alone(classifier.network, inputs))
        unknown = novelty(features)
        return {
            "label": tf.gather(classifier.class_names, tf.argmax(probabilities, axis=1)),
            "confidence": tf.reduce_max(probabilities, axis=1),
            "probabilities": probabilities,
            "unknown": unknown,
            "is_unknown": unknown > novelty.threshold,
        }

    def from_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        prepared = tf.map_fn(
            lambda encoded: preprocessing(decode(encoded)[None])[0],
            checked(image_bytes),
            fn_output_signature=tf.TensorSpec(preprocessing.shape, tf.uint8),
        )
        return classify(prepared)

    def from_pixels(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.control_dependencies(
            [refuse_huge(tf.reduce_prod(tf.shape(pixels, tf.int64)[1:3]))]
        ):
            return classify(preprocessing(tf.identity(pixels)))

    archive = keras.export.ExportArchive()
    archive.track(classifier.network)
    if backbone is not None:
        archive.track(backbone)
    archive.add_endpoint("serving_default", from_files, [tf.TensorSpec([None], tf.string)])
    archive.add_endpoint("from_pixels", from_pixels, [tf.TensorSpec([None] * 4, tf.uint8)])
    archive.write_out(str(folder), verbose=False)
    write_json(folder / "assets" / "class_names.json", classifier.class_names)
    alarm = {"threshold": float(novelty.threshold), "false_alarm_rate": FALSE_ALARM_RATE}
    write_json(folder / "assets" / "unknown.json", alarm)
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
