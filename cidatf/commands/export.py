"""The export job: a finished run's next exports, without training."""

from pathlib import Path

from cidatf.config import FORMATS, ExportConfig
from cidatf.learn.f2l import storage as sequence_state
from cidatf.model.folder import ModelFolder
from cidatf.service.folder import GENERALIST, SPECIALIST, ExportFolder
from cidatf.service.formats import portable


def run_export(config: ExportConfig) -> list[Path]:
    portable.require_extra(config.format)
    model = ModelFolder(config.model)
    model.require_sound(config.force)
    folder = ExportFolder(config.export_dir, model.lineage)
    return list(export_roles(model, folder, kind=config.format).values())


def export_roles(
    model: ModelFolder, folder: ExportFolder, require: str = "doubtful", kind: str = FORMATS[0]
) -> dict[str, Path]:
    """The new versions by role, which for a CIDA model is ""."""
    models = {"": model.model()}
    if sequence_state.is_sequence(model):
        models = {GENERALIST: models[""], SPECIALIST: model.model(part="specialist")}
    return {r: folder.add(each, model.lineage, r, require, kind) for r, each in models.items()}
