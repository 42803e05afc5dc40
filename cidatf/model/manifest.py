"""Where a model's manifest lies, and what it hands on. Imports no TensorFlow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cidatf.config.values import PathLike
from cidatf.storage.atomic import read_record, sweep

MANIFEST, IMAGE_MEMORY = "manifest.json", "memory.npz"
BACKBONE_FILE, STUDENT_FILE = "backbone.keras", "student.keras"
STUDENT_PARTS = ("student", "student_sketches", "student_marks", "student_depths")
# Around a user's own classifier, which is their backbone. The second is trained on pixels.
ADOPTED, ADOPTED_SMALL = ADOPTED_ENCODERS = "adopted", "adopted_small"
# Beside the model folder, in its run's.
METRICS, EVIDENCE, REPORT = "metrics.json", "evidence.json", "report.html"


def model_path(run: PathLike) -> Path:
    """`--model` names a run's folder, or the `model` folder in it."""
    if Path(run, MANIFEST).is_file():
        return Path(run)
    if not Path(run, "model").exists():
        # Its run may have been killed in the instant in which it replaced the model.
        sweep(Path(run))
    return Path(run, "model")


def require_field(condition: object, field: str) -> None:
    if not condition:
        raise ValueError(f"see its {field!r}")


def network_text(fields: Mapping[str, Any]) -> str:
    """Of an architecture, as a manifest holds it."""
    if not (backbone := fields["backbone"]):
        contrast = ", with local contrast normalised" if fields.get("local_contrast") else ""
        return f"network {fields['encoder']!r}{contrast}"
    if fields["encoder"] == ADOPTED_SMALL:
        return f"network {backbone['name']!r}, adopted"
    return f"backbone {backbone['name']!r}, {'finetuned' if backbone['finetuned'] else 'frozen'}"


def stored_settings(run: PathLike) -> dict[str, Any]:
    """The settings that a model hands on. A damaged one has none, and is refused on loading."""
    try:
        manifest = read_record(model_path(run) / MANIFEST)
        settings = dict(manifest["lineage"]["runs"][-1]["settings"])
    except (ValueError, LookupError, TypeError):
        return {}
    # As text, they are checked as the flags are.
    return {
        name: ",".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in settings.items()
        if value is not None
    }
