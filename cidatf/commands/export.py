"""`export`: a finished run's next exports, without training."""

from pathlib import Path

from cidatf.commands.opening import open_model
from cidatf.commands.standing import record_decision, way_out
from cidatf.config.using import ExportConfig
from cidatf.config.values import FORMATS
from cidatf.errors import HeldError
from cidatf.reports.commands import command
from cidatf.results import HELD
from cidatf.service.formats import portable
from cidatf.service.gate import Grounds, promote


def run_export(config: ExportConfig) -> list[Path]:
    portable.require_extra(config.format)
    model = open_model(config.model)
    folder, lineage = model.serving_folder(config.export_dir), model.folder.lineage
    folder.require_own(lineage)
    grounds = Grounds(config.force, is_cleared=model.is_cleared)
    decision = promote(folder, model.folder, grounds, config.format)
    if decision.objections:
        lines = way_out(Path(config.model), folder, model.folder, {})
        if folder.has_had(lineage.key):
            lines = [f"Next     {command('rollback', model=folder.path, to='VERSION')}"]
        raise HeldError("\n".join([f"the model is held. {' '.join(decision.objections)}", *lines]))
    if model.service.get("status") == HELD and config.format == FORMATS[0]:
        record_decision(model, folder, decision)
    return list(decision.exports.values())
