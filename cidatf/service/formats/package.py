"""An export in any format, with the files that say what it is and how to call it."""

import textwrap
from pathlib import Path

import numpy as np

from cidatf.model.predictor import Predictor
from cidatf.model.record import Record
from cidatf.recipes import UNKNOWN
from cidatf.service.folder import CLASS_NAMES, RECORD, UNKNOWN_THRESHOLD, asset
from cidatf.service.formats import portable
from cidatf.service.formats.saved_model import write_saved_model
from cidatf.storage.atomic import write_json, write_text

_FILTERS = {"antialiased": "bilinear, with antialiasing", "nearest": "nearest neighbour"}
_CALLS = {
    "keras": """import keras

model = keras.saving.load_model("model.keras")
outputs = model.predict_on_batch(pixels)""",
    "litert": """from ai_edge_litert.interpreter import Interpreter

run = Interpreter("model.tflite", num_threads=2).get_signature_runner()
outputs = run(pixels=pixels)""",
    "onnx": """import onnxruntime

session = onnxruntime.InferenceSession("model.onnx")
names = [output.name for output in session.get_outputs()]
outputs = dict(zip(names, session.run(names, {"pixels": pixels})))""",
}
_README = """# How to call this model

It takes `pixels`: float32 values in 0..255, shaped (images, {height}, {width}, {channels}).
Do not scale them. Turn a photo upright, lay it on white if it is transparent, {crop}resize it to
{width}x{height} ({method}), and make it {colours}.{deep}

It returns `probabilities`, in the order of `class_names.json`, and `unknown`. An image whose
`unknown` exceeds the threshold in `unknown.json` is likely of no known class.{decision}

```python
import json

import numpy as np
from PIL import Image, ImageOps


def prepare(file):
    image = Image.open(file)
{draft}    image = ImageOps.exif_transpose(image).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
{resize}
    return np.round({grey}).astype("float32")


pixels = np.stack([prepare("photo.jpg")])

{call}

with open("class_names.json", encoding="utf-8") as file:
    print(json.load(file)[outputs["probabilities"][0].argmax()], outputs["unknown"][0])
{decide}```
"""
_DECISION = "\nAct on `decision`: a position in the list in `decisions.json`, counted from 0."
_DECIDE = """with open("decisions.json", encoding="utf-8") as file:
    print("decision:", json.load(file)[int(outputs["decision"][0])])
"""
# In floats, as the model was trained: Pillow would round after each direction.
_SMOOTH = """    options = ({width}, {height}), Image.BILINEAR
    planes = [plane.convert("F").resize(*options) for plane in image.split()]"""
_SAMPLED = """    steps = image.width / {width}, 0, 0, 0, image.height / {height}, 0
    options = ({width}, {height}), Image.AFFINE, steps, Image.{filter}
    planes = [plane.convert("F").transform(*options) for plane in image.split()]"""
_CROP = """    scale = min(image.width / {width}, image.height / {height})
    width, height = int(scale * {width}), int(scale * {height})
    left, top = (image.width - width) // 2, (image.height - height) // 2
    image = image.crop((left, top, left + width, top + height))
"""


def write_package(
    model: Predictor, record: Record, folder: Path, int8_images: np.ndarray | None = None
) -> None:
    if (kind := record["export"]["format"]) == "savedmodel":
        write_saved_model(model, folder)
    else:
        folder.mkdir()
        portable.write(model, kind, folder)
        if int8_images is not None:
            found = portable.quantize(model, kind, folder, int8_images)
            record = record | {"export": record["export"] | {"int8": found}}
        write_text(folder / "README.md", _readme(model, kind))
    alarm = float(model.unknown.threshold), UNKNOWN.false_alarm_rate
    unknown = dict(zip(("threshold", "false_alarm_rate"), alarm, strict=True))
    for name, value in {CLASS_NAMES: model.class_names, UNKNOWN_THRESHOLD: unknown}.items():
        write_json(asset(folder, name), value)
    if model.point:
        write_json(asset(folder, "decisions.json"), model.decisions)
    write_json(asset(folder, RECORD), record)


def _readme(model: Predictor, kind: str) -> str:
    preprocessing = model.space.preprocessing
    (height, width, channels), method = preprocessing.shape, preprocessing.resize
    resize = _CROP * preprocessing.crops + (_SMOOTH if method == "antialiased" else _SAMPLED)
    if preprocessing.reduces:
        smooth, sampled = (textwrap.indent(code, "    ") for code in (_SMOOTH, _SAMPLED))
        is_large = f"max(image.size) > {preprocessing.largest_unsmoothed}"
        resize = f"    if {is_large}:\n{smooth}\n    else:\n{sampled}"
    planes, span = "np.stack(planes, axis=-1)", preprocessing.pixel_range
    return _README.format(
        height=height,
        width=width,
        decide=_DECIDE * bool(model.point),
        channels=channels,
        draft=f"    image.draft(None, ({height}, {height}))\n" * preprocessing.reduces,
        crop="crop its middle to that shape, " * preprocessing.crops,
        method="as below"
        if preprocessing.reduces
        else _FILTERS.get(method, f"{method}, without antialiasing"),
        colours="RGB" if channels == 3 else "grey",
        deep=f" Map images that are not 8-bit from {span.low:g}..{span.high:g} first."
        if span
        else "",
        resize=resize.format(
            height=height,
            width=width,
            filter="BILINEAR" if preprocessing.reduces else method.upper(),
        ),
        grey=planes if channels == 3 else f"{planes} @ [[0.299], [0.587], [0.114]]",
        call=_CALLS[kind],
        decision=_DECISION * bool(model.point),
    )
