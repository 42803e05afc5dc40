"""The kinds of value that options take, and the names that several modules must agree on."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from cidatf import recipes

# A path with optional selectors (see docs/reference.md), one image or many as arrays, PIL images
# or paths, a pair (images, labels), or a tf.data.Dataset.
Data = Any
PathLike = str | os.PathLike[str]
Options = Mapping[str, Any]
Descriptions = PathLike | Mapping[str, str | Sequence[str]]

FROM_SCRATCH = ("pooled", "small", "wide", "cida_digits", "lenet5", "lenet5_projection")
PRETRAINED = {
    "resnet18": "hf://timm/resnet18.a1_in1k",
    "resnet50": "hf://timm/resnet50.a1_in1k",
    "dinov2": "hf://facebook/dinov2-small",
    "mobilenet": "hf://timm/mobilenetv3_large_100.ra_in1k",
    "mobilenet4": "hf://timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "siglip": "hf://google/siglip-base-patch16-224",
    "siglip2": "hf://google/siglip2-base-patch16-224",
}
SCALINGS = ("imagenet", "0..1", "-1..1", "0..255", "caffe")
POOLINGS = ("mean", "max", "first", "flatten")
RESIZES = ("bilinear", "antialiased", "nearest", "bicubic")
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
COLOUR_SCALINGS = ("imagenet", "caffe")
OPAQUE_SUFFIXES = {".onnx": "onnx", ".tflite": "litert"}
CROP = "crop"
FORMATS = ("savedmodel", "keras", "litert", "onnx")
IMAGE_SUFFIXES = (
    *("avif", "bmp", "gif", "heic", "heif", "jfif", "jpeg", "jpg"),
    *("pgm", "png", "ppm", "tif", "tiff", "webp"),
)
METHODS = (
    "f2l",
    "bobu",
    "grcl",
    "specialist",
    "source_only",
    "supervised_specialist",
    "supervised_generalist",
)
METHODS_WITH_SHOTS = ("f2l", "bobu", "specialist")
OPEN_SET_METHODS = tuple(recipes.OPEN_SET)
LINEAR_METHODS = ("nearest_mean", "ridge", "names")
ALIGNMENTS = ("auto", "adda", "grl", "mmd", "coral", "mutual_information", "class_means")
# A benchmark's scores for each command: those that it shows unasked, and the others.
SCORES = {
    "cida": (("ALL", "PRIV"), ("ALL_class_mean", "PRIV_class_mean", "source", "junk")),
    "f2l": (("APA", "AHA", "ALA", "ADiA"), ("newest",)),
}
# What an F2L run takes over from the F2L run that it continues, unless it is given anew.
INHERITED = (
    "recipe",
    "seed",
    "augment",
    "effort",
    "learning_rate",
    "method",
    "alignment",
    "bobu_lambda",
    "specialist_init",
    "memory_size",
    "memory_cap",
)
SET_BY_SEARCH = ("method", "bobu_lambda", "export", "export_dir")
AUGMENTATIONS = (
    *("rotate", "zoom", "shear", "shift", "tone", "invert", "flip", "jitter"),
    *("reframe", "stroke", "noise", "erase", "grey"),
)
SMALLEST_IMAGE, LARGEST_IMAGE = 16, 1024
# What only a first model can be given, and the value that leaves each unsaid.
OF_FIRST_MODEL = {
    "backbone": "auto",
    "image_size": None,
    "channels": None,
    "feature_layer": None,
    "scaling": None,
    "pooling": None,
    "contrast": "auto",
    "finetune": False,
}
DATA_FLAGS = (
    *("source", "target", "shots", "reject", "junk", "test", "source_test"),
    *("images", "targets", "tests", "labels"),
)


def is_path(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)
