"""The life of any training run: claim its folder, train, save, export, record."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from cidatf.config import PathLike, RunConfig
from cidatf.data.augmentation import FOR_PHOTOS
from cidatf.data.domain import Domain
from cidatf.errors import InputError, TrainingError
from cidatf.evaluation.scores import predicted_names
from cidatf.evaluation.verdict import judge, worst
from cidatf.networks.classifier import Classifier
from cidatf.networks.model import Model
from cidatf.results import Run
from cidatf.storage.atomic import write_text
from cidatf.storage.model_folder import Arrays, Lineage, ModelFolder, save_model
from cidatf.storage.run_folder import REPORT, RunFolder
from cidatf.storage.serving import ExportFolder
from cidatf.training.stages import Session
from cidatf.training.strategy import choose_strategy, is_chief, on_chief, plainly
from cidatf.workflows.identity import fingerprint, flagfile, short_hash
from cidatf.workflows.inputs import Source
from cidatf.workflows.monitor import RunMonitor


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
            data, parent = [origin.train, origin.held_out, *data], origin.architecture.to_dict()
            identity = short_hash([str(path.resolve()), origin.architecture.class_names])
            lineage = Lineage(path.resolve().name, identity, [])
        elif origin.path.resolve() in (path.resolve(), path.resolve() / "model"):
            raise InputError("--output_dir must differ from --model, which is only read")
        else:
            lineage, parent = origin.lineage, origin.digests
        self.folder = RunFolder(path, fingerprint(config, [method, parent], data))
        step = {"method": method, "recipe": config.recipe, "run": path.resolve().name}
        self.lineage = dataclasses.replace(lineage, runs=[*lineage.runs, step])
        self.exports = export_folder(config.export_dir, self.lineage) if config.export else None
        monitor = RunMonitor(self.folder, config.quiet or not is_chief(), writes=is_chief())
        self.say = monitor.say
        self.verdict = worst()
        self._reported: tuple[Classifier | None, Classifier, Domain, Domain | None] | None = None
        of_photos = origin.architecture.finetuned and list(config.augment) == ["auto"]
        augment = FOR_PHOTOS if of_photos else config.augment
        self.session = Session(config.seed, config.effort, config.learning_rate, augment, monitor)

    def run(self, work: Callable[[], dict[str, Any]]) -> Run:
        """Calls `work`, which trains, saves and returns metrics, unless that is done already."""
        with choose_strategy().scope(), contextlib.ExitStack() as held:
            if metrics := on_chief(lambda: self._claim(held)):
                return Run(self.folder.path, metrics)
            started = time.monotonic()
            try:
                metrics = work()
            except TrainingError:
                if is_chief():
                    self.folder.discard_checkpoints()
                raise
            except (tf.errors.UnavailableError, tf.errors.ResourceExhaustedError) as error:
                cause = error.message.strip().splitlines()[-1][:200]
                raise OSError(
                    f"out of memory or disk, or a worker is gone ({cause}); "
                    "the same command goes on from here"
                ) from error
            metrics |= {"seconds": time.monotonic() - started, "losses": self.session.histories}
            return Run(self.folder.path, on_chief(lambda: self._finish(metrics)))

    def _claim(self, held: contextlib.ExitStack) -> dict[str, Any] | None:
        """Returns the metrics if this very run has finished here."""
        held.enter_context(self.folder.locked())
        if not self.config.overwrite and (metrics := self.folder.finished()):
            self.say(f"{self.folder.path} already holds this run, finished: nothing to do.")
            return metrics
        if self.folder.start(self.config.overwrite):
            self.say("Resuming from the last checkpoint.")
        return None

    def _finish(self, metrics: dict[str, Any]) -> dict[str, Any]:
        self.folder.report.unlink(missing_ok=True)
        if self._reported:
            metrics["verdict"] = self.verdict
        if self._reported and self.config.report:
            from cidatf.evaluation.report import report

            title = f"{self.lineage.runs[-1]['run']} ({metrics['method']})"
            page = report(title, metrics, *self._reported, self.session.pseudo_labels)
            write_text(self.folder.report, page)
        return self.folder.finish(flagfile(self.config), metrics)

    def show(
        self, before: Classifier | None, after: Classifier, images: Domain, test: Domain | None
    ) -> None:
        """Chooses what the report is about."""
        self._reported = before, after, images, test

    def judge(self, values: Mapping[str, float], place: str = "") -> None:
        self.verdict = worst(self.verdict, judge(values, place))

    @property
    def stopped(self) -> bool:
        return self.verdict["level"] == "failed" and not self.config.force

    def check_source(self, source: Source, classifier: Classifier) -> dict[str, Any]:
        accuracy = None
        if len(source.held_out):
            predicted = predicted_names(classifier, source.held_out.images)
            accuracy = float((predicted == source.held_out.labels).mean())
            self.say(f"Accuracy on the held-out source images: {accuracy:.1%}")
            chance = 1 / len(classifier.class_names)
            self.judge({"source": (accuracy - chance) / (1 - chance)})
        else:
            self.say("The source is too small to hold images out, so its accuracy is unknown.")
        counts = {"images": len(source.train), "held_out_images": len(source.held_out)}
        return {**counts, "held_out_accuracy": accuracy}

    def save(self, model: Model, extras: Mapping[str, Arrays], verdict: str) -> Classifier:
        """Saves the model and opens it again, so that scores and exports come from the disk."""
        self.lineage.runs[-1]["verdict"] = verdict
        on_chief(self.folder.retract)
        on_chief(lambda: save_model(self.folder.model, model, self.lineage, extras))
        return plainly(ModelFolder(self.folder.model).classifier)

    def export(self, classifier: Classifier, role: str = "", step: str = "") -> str | None:
        """Exports once, however often the run is resumed."""
        if (exports := self.exports) is None or self.stopped:
            return None
        receipt = self.folder.checkpoints / f"exported-{role}-{step}"

        def export_once() -> str:
            if not receipt.is_file():
                plain = Classifier.restored(classifier.architecture, classifier.arrays())
                write_text(receipt, str(exports.add(plain, role)))
            return receipt.read_text(encoding="utf-8")

        return on_chief(export_once)


def closing_lines(run: Run) -> list[str]:
    lines = [f"Model    {run.output_dir / 'model'}", f"Metrics  {run.output_dir / 'metrics.json'}"]
    if (run.output_dir / REPORT).is_file():
        lines.append(f"Report   {run.output_dir / REPORT}")
    reasons = [f"  {reason}" for reason in run.metrics["verdict"]["reasons"]]
    return [f"Verdict  {run.verdict}", *reasons, *lines]
