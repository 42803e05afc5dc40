"""The export job: a finished run's next SavedModel versions, without training."""

from pathlib import Path

from cidatf.config import ExportConfig
from cidatf.exporting.folder import ExportFolder
from cidatf.storage.model_folder import ModelFolder
from cidatf.workflows import sequence_state


def run_export(config: ExportConfig) -> list[Path]:
    model = ModelFolder(config.model)
    model.require_sound(config.force)
    folder = ExportFolder(config.export_dir, model.lineage)
    if not sequence_state.is_sequence(model):
        return [folder.add(model.model())]
    specialist = sequence_state.specialist_of(model)
    return [folder.add(model.model(), "generalist"), folder.add(specialist, "specialist")]
