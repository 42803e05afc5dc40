"""What a model is and how it came about, as `inspect` shows it and an export carries it."""

from typing import Any

from cidatf.model.folder import ModelFolder

Record = dict[str, Any]


def record_of(model: ModelFolder) -> Record:
    """It names runs, and holds no path. The first release stored no dates or sizes."""
    architecture, lineage, teacher = model.served_architecture, model.lineage, model.architecture
    backbone = architecture.backbone
    return {
        "name": lineage.name,
        "id": lineage.id,
        "classes": list(architecture.class_names),
        "backbone": backbone.name if backbone else None,
        **({"backbone_revision": backbone.revision} if backbone and backbone.revision else {}),
        "network": architecture.space.describe(architecture.encoder),
        **({"teacher": teacher.space.describe(teacher.encoder)} if model.is_distilled else {}),
        "input_shape": list(architecture.preprocessing.shape),
        "verdict": lineage.runs[-1]["verdict"],
        "lineage": [_step(run) for run in lineage.runs],
    }


def _step(run: dict[str, Any]) -> Record:
    step = {name: run.get(name) for name in ("run", "method", "date", "images", "verdict")}
    later = ("new_classes", "changes", "found", "forced", "key", "margin", "point", "asked")
    step |= {name: run[name] for name in later if run.get(name)}
    # An upgrade's own name says whether it had an oracle.
    return step | {"method": run.get("upgrade", step["method"])}
