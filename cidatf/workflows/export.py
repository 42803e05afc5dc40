"""The export job: a finished run's next SavedModel versions, without training."""

from pathlib import Path

from cidatf.config import ExportConfig
from cidatf.storage.model_folder import ModelFolder
from cidatf.workflows import sequence_state
from cidatf.workflows.runs import export_folder


def run_export(config: ExportConfig) -> list[Path]:
    model = ModelFolder(config.model)
    model.require_sound(config.force)
    folder = export_folder(config.export_dir, model.lineage)
    if not sequence_state.is_sequence(model):
        return [folder.add(model.classifier())]
    specialist = sequence_state.specialist_of(model)
    return [folder.add(model.classifier(), "generalist"), folder.add(specialist, "specialist")]
