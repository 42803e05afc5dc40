"""`export`: a finished run's next exports, without training."""

import sys
from pathlib import Path

import numpy as np

from cidatf.commands.judging import Case
from cidatf.commands.opening import Opened, open_model
from cidatf.commands.standing import record_admission, way_out
from cidatf.config.using import ExportConfig
from cidatf.config.values import FORMATS
from cidatf.data.photos import short_marks
from cidatf.errors import HeldError, InputError, some
from cidatf.features.preparation import Preparer
from cidatf.features.scaling import synthetic_images
from cidatf.model import reading
from cidatf.model.folder import ModelFolder
from cidatf.recipes import INT8
from cidatf.reports.commands import command
from cidatf.results import HELD
from cidatf.runtime import silenced
from cidatf.service.folder import RECORD, ServingFolder, asset
from cidatf.service.formats import portable
from cidatf.service.formats.runtimes import images_a_second, runner
from cidatf.service.gate import promote
from cidatf.service.pruning import keep_newest
from cidatf.storage.atomic import read_record

_TIMED_BATCH = 8


def run_export(config: ExportConfig) -> list[Path]:
    portable.require_extra(config.format)
    model = open_model(config.model)
    folder, lineage = model.serving_folder(config.export_dir), model.folder.lineage
    folder.require_own(lineage)
    served = folder.in_service()
    is_there = (
        served and served.key == lineage.key and not served.channel and config.format == FORMATS[0]
    )
    if config.keep_versions and served and is_there and not config.force:
        exports = [served.path]
    else:
        exports = _exported(config, model, folder)
    if (
        config.keep_versions
        and (gone := keep_newest(folder, config.keep_versions))
        and not config.quiet
    ):
        print(f"Deleted the versions {some(gone, 20)}.", file=sys.stderr)
    return exports


def _exported(config: ExportConfig, model: Opened, folder: ServingFolder) -> list[Path]:
    images, judged = _int8_images(config, model.folder), Case.of(config, model, folder).judged()
    admission = promote(folder, model.folder, judged.grounds, config.format, images)
    if admission.objections:
        lines = way_out(Path(config.model), folder, model.folder, judged.decision, {})
        if folder.has_had(model.folder.lineage.key):
            lines = [f"Next     {command('rollback', model=folder.path, to='VERSION')}"]
        raise HeldError("\n".join([f"the model is held. {' '.join(admission.objections)}", *lines]))
    if model.service.get("status") == HELD and config.format == FORMATS[0]:
        record_admission(model, folder, admission, judged, [])
    for export in [] if config.quiet else admission.exports.values():
        # Standard output has the paths alone, for scripts.
        print(_measured(export, config.format), file=sys.stderr)
    return list(admission.exports.values())


def _int8_images(config: ExportConfig, model: ModelFolder) -> np.ndarray | None:
    if not config.int8:
        return None
    architecture = model.with_range(reading.stated_range(config.pixel_range)).served_architecture
    listed = reading.read(config, "images", config.images, architecture, labeled=False)
    order = np.random.default_rng(0).permutation(len(listed))
    sample = listed.take(order[: INT8.most_calibrating + INT8.most_checking])
    (readable,) = Preparer(architecture.space, config).admit(sample, fills=False)
    assert readable is not None
    rows = np.sort(np.unique(short_marks(readable.images), return_index=True)[1])
    if len(rows) < INT8.fewest_images:
        raise InputError(
            f"{listed.origin}: --int8 needs {INT8.fewest_images} distinct images or more"
        )
    return architecture.preprocessing.load(readable.images[rows])


def _measured(export: Path, kind: str) -> str:
    record = read_record(asset(export, RECORD))
    size = sum(file.stat().st_size for file in export.rglob("*") if file.is_file())
    pixels = synthetic_images(record["input_shape"], _TIMED_BATCH)
    with silenced():
        run = runner(kind, export)
        rate = images_a_second(lambda: run(pixels), len(pixels))
    text = f"{size / 1e6:,.1f} MB; {rate:,.1f} images a second here, without decoding."
    if found := record["export"].get("int8"):
        text += (
            f"\nIn eight bits: {found['layers']}. On {found['images']:,} images it agrees with the "
            f"model on {found['agreement']:.1%}, and loses {100 * found['most_loss']:.1f} points "
            "at most."
        )
        if "point" in record["lineage"][-1]:
            text += (
                f" It lets through {found['let_through']:.1%} of those that the model stops, and "
                f"stops {found['held_back']:.1%} of the others."
            )
    return text
