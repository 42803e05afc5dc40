"""The life of any training run: claim its folder, train, save, export, record."""

import dataclasses
import hashlib
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cidatf.config import DATA_FLAGS, SET_BY_SEARCH, PathLike, RunConfig, TuneConfig, is_path
from cidatf.data.domain import Domain
from cidatf.errors import InputError, TrainingError
from cidatf.evaluation.scores import predicted_names
from cidatf.networks.classifier import Classifier
from cidatf.networks.model import Model
from cidatf.results import Run
from cidatf.storage.model_folder import Arrays, Lineage, ModelFolder, save_model
from cidatf.storage.run_folder import RunFolder
from cidatf.storage.serving import ExportFolder
from cidatf.training.stages import Session
from cidatf.training.strategy import choose_strategy
from cidatf.workflows.inputs import Source
from cidatf.workflows.monitor import RunMonitor

# Where things lie does not change what is trained; the data's content is hashed instead.
_PLACES = ("output_dir", "data_dir", "model", "export", "export_dir", "overwrite", "quiet")


def export_folder(export_dir: PathLike | None, lineage: Lineage) -> ExportFolder:
    return ExportFolder(Path(export_dir or Path("savedmodels", lineage.name)), lineage)


class Job:
    """One run, with what its workflow needs to train and to save."""

    def __init__(
        self,
        config: RunConfig,
        method: str,
        origin: ModelFolder | Source,
        data: Iterable[Domain | None],
    ) -> None:
        self.config = config
        path = Path(config.output_dir)
        if isinstance(origin, Source):
            data, parent = [origin.train, origin.held_out, *data], {}
            identity = _hash([str(path.resolve()), origin.architecture.class_names])
            lineage = Lineage(path.resolve().name, identity, [])
        elif origin.path.resolve() in (path.resolve(), path.resolve() / "model"):
            raise InputError("--output_dir must differ from --model, which is only read")
        else:
            lineage, parent = origin.lineage, origin.digests
        settings = {k: v for k, v in vars(config).items() if k not in _PLACES + DATA_FLAGS}
        fingerprint = _hash([method, settings, parent, [_content(domain) for domain in data]])
        self.folder = RunFolder(path, fingerprint)
        step = {"method": method, "recipe": config.recipe, "run": path.resolve().name}
        self.lineage = dataclasses.replace(lineage, runs=[*lineage.runs, step])
        self.exports = export_folder(config.export_dir, self.lineage) if config.export else None
        monitor = RunMonitor(self.folder.checkpoints, self.folder.logs, config.quiet)
        self.say = monitor.say
        self.session = Session(
            config.seed, config.effort, config.learning_rate, config.augment, monitor
        )

    def run(self, work: Callable[[], dict[str, Any]]) -> Run:
        """Calls `work`, which trains, saves and returns metrics, unless that is done already."""
        with self.folder.locked():
            if not self.config.overwrite and (metrics := self.folder.finished()):
                self.say(f"{self.folder.path} already holds this run, finished: nothing to do.")
                return Run(self.folder.path, metrics)
            if self.folder.start(self.config.overwrite):
                self.say("Resuming from the last checkpoint.")
            started = time.monotonic()
            try:
                with choose_strategy().scope():
                    metrics = work()
            except TrainingError:
                self.folder.discard_checkpoints()
                raise
            metrics |= {"seconds": time.monotonic() - started, "losses": self.session.histories}
            return Run(self.folder.path, self.folder.finish(flagfile(self.config), metrics))

    def check_source(self, source: Source, classifier: Classifier) -> dict[str, Any]:
        accuracy = None
        if len(source.held_out):
            predicted = predicted_names(classifier, source.held_out.images)
            accuracy = float((predicted == source.held_out.labels).mean())
            self.say(f"Accuracy on the held-out source images: {accuracy:.1%}")
        else:
            self.say("The source is too small to hold images out, so its accuracy is unknown.")
        counts = {"images": len(source.train), "held_out_images": len(source.held_out)}
        return {**counts, "held_out_accuracy": accuracy}

    def save(self, model: Model, extras: Mapping[str, Arrays] | None = None) -> ModelFolder:
        """Saves the model and opens it again, so that scores and exports come from the disk."""
        self.folder.retract()
        save_model(self.folder.model, model, self.lineage, extras)
        return ModelFolder(self.folder.model)

    def export(self, classifier: Classifier, role: str = "", step: str = "") -> str | None:
        """Exports once, however often the run is resumed."""
        if self.exports is None:
            return None
        receipt = self.folder.checkpoints / f"exported-{role}-{step}"
        if not receipt.is_file() or not receipt.stat().st_size:
            receipt.write_text(str(self.exports.add(classifier, role)), encoding="utf-8")
        return receipt.read_text(encoding="utf-8")


def places(run: Run) -> list[str]:
    return [f"Model    {run.output_dir / 'model'}", f"Metrics  {run.output_dir / 'metrics.json'}"]


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _content(domain: Domain | None) -> Any:
    if domain is None:
        return None
    labels = None if domain.labels is None else domain.labels.tolist()
    return [hashlib.sha256(domain.images.tobytes()).hexdigest(), labels]


def flagfile(config: RunConfig) -> str:
    """The flags that repeat a run."""
    lines = []
    unwritten = ("overwrite", "quiet", *(SET_BY_SEARCH if isinstance(config, TuneConfig) else ()))
    for name, value in vars(config).items():
        if value is None or name in unwritten:
            continue
        several = isinstance(value, Sequence) and not isinstance(value, str)
        items = list(value) if several else [value]
        if name in DATA_FLAGS and not all(map(is_path, items)):
            lines.append(f"# {name} was passed in memory")
        elif items:
            lines.append(f"--{name}={','.join(map(_quoted, items)) if several else value}")
    return "\n".join(lines) + "\n"


def _quoted(item: object) -> str:
    """List flags are read as a CSV row."""
    text = str(item)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
