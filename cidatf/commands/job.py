"""The life of any training run: claim its folder, train, save, export, record."""

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from cidatf.checks.check import Check, Observations
from cidatf.checks.verdict import judge, worst
from cidatf.commands.export import export_roles
from cidatf.commands.identity import fingerprint, flagfile, short_hash
from cidatf.commands.monitor import RunMonitor
from cidatf.commands.run_folder import REPORT, RunFolder
from cidatf.config import JobConfig
from cidatf.data.domain import Domain
from cidatf.errors import InputError, TrainingError
from cidatf.learn.inputs.source import Source
from cidatf.learn.training.stages import Session
from cidatf.learn.training.strategy import choose_strategy, is_chief, on_chief, plainly
from cidatf.model.architecture import Architecture
from cidatf.model.folder import ModelFolder, save_model
from cidatf.model.lineage import Lineage, now
from cidatf.model.migrations import Arrays
from cidatf.model.model import Model
from cidatf.recipes import Recipe
from cidatf.reports.report import Subject, report
from cidatf.results import Run
from cidatf.service.folder import ExportFolder
from cidatf.storage.atomic import write_text


class Job:
    """One run, with what its workflow needs to train and to save.

    Attributes:
        facts: Of its step in the lineage. Exports carry them too.
    """

    def __init__(
        self,
        config: JobConfig,
        method: str,
        recipe: Recipe[Any],
        origin: ModelFolder | Source,
        data: Iterable[Domain | None],
    ) -> None:
        self.config, self.recipe = config, recipe
        path = Path(config.output_dir)
        if isinstance(origin, Source):
            data, start = [origin.train, origin.held_out, *data], _described(origin.architecture)
            identity = short_hash([str(path.resolve()), origin.architecture.class_names])
            lineage = Lineage(path.resolve().name, identity, [])
        elif origin.path.resolve() in (path.resolve(), path.resolve() / "model"):
            raise InputError("--output_dir must differ from --model, which is only read")
        else:
            lineage, start = origin.lineage, origin.digests
        known_by = fingerprint(config, [method, start], data)
        self.folder = RunFolder(path, known_by, is_search=method == "tune")
        self._ancestry = lineage
        last = lineage.runs[-1] if lineage.runs else {}
        self._parent_passed = bool(last.get("passed", last.get("verdict") != "failed"))
        self.facts: dict[str, Any] = {
            "method": method,
            "recipe": config.recipe,
            "run": path.resolve().name,
            "date": now(),
            **({"forced": True} if config.force else {}),
        }
        self.exports = ExportFolder(config.export_dir, lineage) if config.export else None
        monitor = RunMonitor(self.folder, config.quiet or not is_chief(), writes=is_chief())
        self.say = monitor.say
        self.verdict = worst()
        self._subject: Subject | None = None
        augment = origin.architecture.space.augmentations(config.augment)
        self.session = Session(
            config.seed, config.effort, config.learning_rate, augment, monitor, config.callbacks
        )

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
            metrics["recipe_values"] = self.recipe.values()
            return Run(self.folder.path, on_chief(lambda: self._finish(metrics)))

    def _claim(self, held: contextlib.ExitStack) -> dict[str, Any] | None:
        """Returns the metrics if this very run has finished here."""
        held.enter_context(self.folder.locked())
        if not self.config.overwrite and (metrics := self.folder.finished()):
            exported = self._export_finished(metrics)
            outcome = "it is now exported" if exported else "nothing to do"
            self.say(f"{self.folder.path} already holds this run, finished: {outcome}.")
            return metrics | exported
        if self.folder.start(self.config.overwrite):
            self.say("Resuming from the last checkpoint.")
        return None

    def _export_finished(self, metrics: dict[str, Any]) -> dict[str, Any]:
        """Exports a run that the export folder has not had yet. Returns its changed metrics."""
        steps = metrics.get("exports", [{"": metrics.get("export")}])
        done = [path for step in steps for path in step.values() if path]
        if self.exports is None or metrics["method"] == "tune" or self.exports.has_had(done):
            return {}
        model = ModelFolder(self.folder.model)
        if self.config.withholds(model.lineage.runs[-1]["verdict"]):
            return {}
        # The run may have been moved since, and its lineage keeps the first path.
        folder = ExportFolder(self.exports.path, model.lineage)
        paths = {
            role: str(path)
            for role, path in export_roles(model, folder, self.config.require).items()
        }
        changes = {"export": paths[""]} if "" in paths else {"exports": [*steps, paths]}
        self.folder.record(metrics | changes)
        return changes

    def _finish(self, metrics: dict[str, Any]) -> dict[str, Any]:
        if not (self._subject and self.config.report):
            self.folder.report.unlink(missing_ok=True)
        if metrics["method"] != "tune":
            metrics["verdict"] = self.verdict
        if self._subject and self.config.report:
            title = f"{self.facts['run']} ({metrics['method']})"
            write_text(self.folder.report, report(title, metrics, self._subject))
        return self.folder.finish(flagfile(self.config), metrics)

    def announce(self, class_names: Sequence[str], on_purpose: Iterable[str] = ()) -> None:
        """Is told, before training, the model's classes, and those that the user took out."""
        if self.exports and is_chief():
            self.exports.known_losses.update(on_purpose)
            self.exports.warn_of_dropped_classes(class_names)

    def show(self, subject: Subject) -> None:
        """Chooses what the report is about."""
        self._subject = subject

    def judge(self, checks: Sequence[Check], seen: Observations, place: str = "") -> None:
        self.verdict = worst(self.verdict, judge(checks, seen, place, self._parent_passed))

    @property
    def stopped(self) -> bool:
        return self.config.withholds(self.verdict["level"])

    @property
    def standing(self) -> dict[str, Any]:
        """The verdict so far, for the lineage. What follows a bad run inherits its doubt."""
        level = self.verdict["level"]
        is_strict = self.config.require == "ok" or not self._parent_passed
        return {"verdict": level, "passed": level == "ok" or (level != "failed" and not is_strict)}

    def save(
        self,
        model: Model,
        parent: Model | None,
        facts: Mapping[str, Any],
        extras: Mapping[str, Arrays] | None = None,
    ) -> Model:
        """Saves the model and opens it again, so that scores and exports come from the disk.

        `facts` go into this run's step of the lineage.
        """
        step = {**self.facts, "recipe_values": self.recipe.values(), **facts}
        lineage = self._ancestry.extended(step)
        on_chief(self.folder.retract)
        on_chief(
            lambda: save_model(
                self.folder.model, model, lineage, parent.predictor if parent else None, extras
            )
        )
        return plainly(ModelFolder(self.folder.model).model)

    def export(self, model: Model, role: str = "", step: str = "") -> str | None:
        """Exports once, however often the run is resumed."""
        if (exports := self.exports) is None or self.stopped:
            return None
        receipt = self.folder.checkpoints / f"exported-{role}-{step}"

        def export_once() -> str:
            if not (receipt.is_file() and receipt.stat().st_size):
                # In float32, and outside any strategy.
                plain = Model(model.predictor.in_float32(), model.memory)
                lineage = self._ancestry.extended(self.facts | self.standing)
                write_text(receipt, str(exports.add(plain, lineage, role, self.config.require)))
            return receipt.read_text(encoding="utf-8")

        return on_chief(export_once)


def _described(architecture: Architecture) -> dict[str, Any]:
    """A first model for its fingerprint. Wrapping a backbone anew gives another file."""
    fields = architecture.to_dict()
    if architecture.backbone:
        fields["backbone"]["sha256"] = architecture.backbone.origin
    return fields


def image_counts(origin: ModelFolder | Source, **domains: Any) -> dict[str, Any]:
    """For the lineage. Each of the `domains` is a domain, a list of them, or None."""
    counts: dict[str, Any] = {}
    if isinstance(origin, Source) and not origin.is_imagined:
        counts["source"] = len(origin.train) + len(origin.held_out)
    for name, given in domains.items():
        if isinstance(given, list) and any(given):
            counts[name] = [len(domain or ()) for domain in given]
        elif isinstance(given, Domain):
            counts[name] = len(given)
    return counts


def closing_lines(run: Run) -> list[str]:
    lines = [f"Model    {run.output_dir / 'model'}", f"Metrics  {run.output_dir / 'metrics.json'}"]
    if (run.output_dir / REPORT).is_file():
        lines.append(f"Report   {run.output_dir / REPORT}")
    reasons = [f"  {reason}" for reason in run.metrics["verdict"]["reasons"]]
    return [f"Verdict  {run.verdict}", *reasons, *lines]
