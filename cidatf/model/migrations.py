"""Reads the model folders of earlier formats as the present one. It changes no file.

Formats 1 and 2 differ only in the features that a model may have, so they are read alike.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.data.domain import objects
from cidatf.data.photos import short_marks
from cidatf.model.lineage import key_of, short_hash
from cidatf.storage.atomic import read_record
from cidatf.storage.ownership import bears

FORMAT_VERSION = 4
# Format 4 only adds a network and optional fields to this one.
_SAME_LAYOUT_FROM = 3

Arrays = dict[str, np.ndarray]


def current_manifest(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    if stored["format_version"] >= _SAME_LAYOUT_FROM:
        return stored
    *earlier, last = stored["lineage"]["runs"]
    last = {"against": key_of(earlier), "passed": last["verdict"] != "failed"} | last
    if "date" not in last:
        last["key"] = short_hash([stored["sha256"]["weights"], stored["class_names"]])
        # Only its flags tell that the user overruled its verdict.
        last["forced"] = bears(folder.parent / "flags.cfg", "--force=True")
    manifest = stored | {"lineage": stored["lineage"] | {"runs": [*earlier, last]}}
    if "parent" in stored["sha256"] and not stored.get("parent"):
        levels = stored["levels"][:-1] if last["method"] == "cida" else stored["levels"]
        names = stored["class_names"][: sum(level["classes"] for level in levels)]
        manifest["parent"] = stored | {"class_names": names, "levels": levels}
    return manifest


def current_arrays(
    name: str, manifest: dict[str, Any], folder: Path, load: Callable[[str], Arrays]
) -> Arrays:
    """`load` gives a part as it is stored, and nothing for one that the folder lacks."""
    arrays = load(name)
    if manifest["format_version"] >= _SAME_LAYOUT_FROM:
        return arrays
    # Under NumPy 2.1, format 1 got an array of this name by mistake.
    arrays.pop("allow_pickle", None)
    if name in ("weights", "specialist", "parent"):
        # The output layers were stored divided by the temperature, with the originals beside them.
        originals = {key: arrays.get(f"untempered.{key}", value) for key, value in arrays.items()}
        return {"temperature": np.array(1.0)} | originals
    if name == "sketches":
        all_labeled = np.ones(len(arrays["labels"]), bool)
        return arrays | {"labeled": load("weights").get("sketches.labeled", all_labeled)}
    if name == "shots" and not arrays:
        listed = map(Path, read_record(folder.parent / "metrics.json").get("shots", ()))
        return {"marks": short_marks(objects([path for path in listed if path.is_file()]))}
    return arrays
