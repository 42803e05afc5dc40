"""The life of any run: claim its folder, do the work or find it done, and record it."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import tensorflow as tf

from cidatf.commands.identity import fingerprint, flagfile
from cidatf.commands.keeper import Keeper
from cidatf.commands.monitor import RunMonitor
from cidatf.commands.opening import Opened
from cidatf.commands.run_folder import RunFolder
from cidatf.config.learning import JobConfig
from cidatf.data.domain import Domain
from cidatf.errors import InputError, TrainingError
from cidatf.features.cluster import choose_strategy, is_chief, on_chief
from cidatf.learn.inputs.source import Source
from cidatf.learn.training.stages import Session
from cidatf.model.architecture import Architecture
from cidatf.model.lineage import Lineage, short_hash
from cidatf.recipes import Recipe
from cidatf.results import Run
from cidatf.service.folder import ServingFolder, Version

Metrics = dict[str, Any]
Result = TypeVar("Result")

_OF_SESSION = ("seed", "effort", "learning_rate", "callbacks")


@dataclasses.dataclass(frozen=True)
class Job:
    """One run, before it has learnt anything.

    Attributes:
        ancestry: The lineage of its `parent`, or an empty one for a first model.
        serving: Where its model is to go. With --noexport, it is only read.
    """

    config: JobConfig
    method: str
    recipe: Recipe[Any]
    parent: Opened | None
    ancestry: Lineage
    folder: RunFolder
    serving: ServingFolder
    session: Session
    keeper: Keeper
    started: float = dataclasses.field(default_factory=time.monotonic)

    @classmethod
    def of(
        cls,
        config: JobConfig,
        method: str,
        recipe: Recipe[Any],
        origin: Opened | Source,
        data: Iterable[Domain | None],
    ) -> "Job":
        path = Path(config.output_dir)
        if isinstance(origin, Source):
            parent, architecture = None, origin.architecture
            data, start = [origin.train, origin.held_out, *data], _described(architecture)
            identity = short_hash([str(path.resolve()), architecture.class_names])
            ancestry = Lineage(path.resolve().name, identity, [])
            serving = ServingFolder.of(config.export_dir, ancestry)
        elif origin.folder.path.resolve() in (path.resolve(), path.resolve() / "model"):
            raise InputError("--output_dir must differ from --model, which is only read")
        else:
            parent, architecture = origin, origin.folder.architecture
            ancestry, start = origin.folder.lineage, origin.folder.digests
            serving = origin.serving_folder(config.export_dir)
        if config.export:
            serving.require_own(ancestry)
        folder = RunFolder(path, fingerprint(config, [method, start], data), method == "tune")
        settings = {name: getattr(config, name) for name in _OF_SESSION if hasattr(config, name)}
        session = Session(
            augment=architecture.augmenting(getattr(config, "augment", ("auto",))),
            monitor=RunMonitor(folder, config.quiet or not is_chief(), writes=is_chief()),
            **settings,
        )
        made_of = origin if isinstance(origin, Source) else origin.folder
        keeper = Keeper.of(config, parent, ancestry, serving, made_of)
        keeper.fingerprint = folder.fingerprint
        return cls(config, method, recipe, parent, ancestry, folder, serving, session, keeper)

    def say(self, message: str) -> None:
        self.session.monitor.say(message)

    def in_service(self) -> Version | None:
        is_ours = self.serving.exists and self.serving.belongs_to(self.ancestry)
        return self.serving.in_service() if is_ours else None

    def run(
        self,
        work: Callable[[], Result],
        conclude: Callable[[Result], tuple[str, Metrics]],
        repeat: Callable[[Metrics], Metrics] = lambda metrics: metrics,
    ) -> Run:
        """All workers `work`, and the chief concludes. A run that is done already gets `repeat`."""
        with choose_strategy().scope(), contextlib.ExitStack() as held:
            if metrics := on_chief(lambda: self._claim(held, repeat)):
                return Run(self.folder.path, metrics)
            try:
                result = work()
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
            path, metrics = on_chief(lambda: conclude(result))
            return Run(Path(path), metrics)

    def _claim(
        self, held: contextlib.ExitStack, repeat: Callable[[Metrics], Metrics]
    ) -> Metrics | None:
        held.enter_context(self.folder.locked())
        if not self.config.overwrite and (finished := self.folder.finished()):
            metrics = repeat(finished)
            outcome = ": nothing to do" * (metrics == finished)
            self.say(f"{self.folder.path} already holds this run, finished{outcome}.")
            return metrics
        if self.folder.start(self.config.overwrite):
            self.say("Resuming from the last checkpoint.")
        return None

    def finish(self, folder: RunFolder, metrics: Metrics) -> tuple[str, Metrics]:
        """Marks the run as finished in `folder`, which is its own or that for a failure."""
        metrics = metrics | {
            "seconds": time.monotonic() - self.started,
            "losses": self.session.histories,
            "recipe_values": self.recipe.values(),
        }
        metrics = folder.finish(flagfile(self.config), metrics)
        self.folder.discard_checkpoints()
        return str(folder.path), metrics


def _described(architecture: Architecture) -> dict[str, Any]:
    """A first model for its fingerprint. Wrapping a backbone anew gives another file."""
    fields = architecture.to_dict()
    if architecture.backbone:
        fields["backbone"]["sha256"] = architecture.backbone.origin
    return fields
