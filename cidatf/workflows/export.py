"""The export job: a finished run's next SavedModel versions, without training."""

from pathlib import Path

from cidatf.config import ExportConfig
from cidatf.exporting.folder import GENERALIST, SPECIALIST, ExportFolder
from cidatf.storage.model_folder import ModelFolder
from cidatf.workflows import sequence_state


def run_export(config: ExportConfig) -> list[Path]:
    model = ModelFolder(config.model)
    model.require_sound(config.force)
    return list(export_roles(model, ExportFolder(config.export_dir, model.lineage)).values())


def export_roles(model: ModelFolder, folder: ExportFolder) -> dict[str, Path]:
    """The new versions by role, which for a CIDA model is ""."""
    if not sequence_state.is_sequence(model):
        return {"": folder.add(model.model())}
    models = {GENERALIST: model.model(), SPECIALIST: sequence_state.specialist_of(model)}
    return {role: folder.add(each, role) for role, each in models.items()}
