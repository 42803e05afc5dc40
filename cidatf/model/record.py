"""What a model is and how it came about, as `inspect` shows it and an export carries it."""

from typing import Any

from cidatf.model.folder import ModelFolder
from cidatf.model.manifest import network_text

Record = dict[str, Any]


def record_of(model: ModelFolder) -> Record:
    """It names runs, and holds no path. The first release stored no dates or sizes."""
    own, lineage = model.manifest.get("student") or model.manifest, model.lineage
    with model.reading():
        backbone, size = own["backbone"] or {}, own["preprocessing"]
        return {
            "name": lineage.name,
            "id": lineage.id,
            "classes": list(model.class_names),
            "backbone": backbone.get("name"),
            **({"backbone_revision": backbone["revision"]} if backbone.get("revision") else {}),
            "network": network_text(own),
            **({"teacher": network_text(model.manifest)} if model.is_distilled else {}),
            "input_shape": [size["size"], size.get("width") or size["size"], size["channels"]],
            "verdict": lineage.runs[-1]["verdict"],
            "lineage": [_step(run) for run in lineage.runs],
        }


def _step(run: dict[str, Any]) -> Record:
    step = {name: run.get(name) for name in ("run", "method", "date", "images", "verdict")}
    later = ("new_classes", "changes", "found", "forced", "key", "margin", "point", "asked")
    step |= {name: run[name] for name in later if run.get(name)}
    # An upgrade's own name says whether it had an oracle.
    return step | {"method": run.get("upgrade", step["method"])}
