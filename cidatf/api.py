"""The Python API: one function for each command. Options are the flags, by the same names.

Data may be a path, a list of paths or of PIL images, an array of one image or many, a pair
(images, labels), or a tf.data.Dataset. A `Run` serves wherever a model's folder does, and a flag's
own syntax as its value. Bad input raises `InputError` before training starts.

`help()` lists each function's options. Each imports its command on use, as TensorFlow is slow to.
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cidatf import plugins
from cidatf.config.experiments import BenchmarkConfig, TuneConfig
from cidatf.config.learning import (
    AdoptConfig,
    CidaConfig,
    DistillConfig,
    EditConfig,
    FollowConfig,
    JobConfig,
)
from cidatf.config.options import Config, require, takes
from cidatf.config.shared import ReadingConfig
from cidatf.config.using import (
    DiscoverConfig,
    DriftConfig,
    EvaluateConfig,
    ExportConfig,
    InspectConfig,
    LoadConfig,
    PredictConfig,
    PromoteConfig,
    ReviewConfig,
    RollbackConfig,
)
from cidatf.config.values import INHERITED, Data, PathLike
from cidatf.data.location import locate_all
from cidatf.data.ranges import PixelRange
from cidatf.errors import noting_warnings
from cidatf.model.manifest import stored_settings
from cidatf.results import Predictions, Promotion, Run
from cidatf.runtime import keras_defaults
from cidatf.service.folder import version_at

if TYPE_CHECKING:
    from cidatf.model.predictor import Predictor
else:
    Predictor = Any


@takes(CidaConfig)
def train(source: Data, output_dir: PathLike, **options: Any) -> Run:
    """Trains a first model, which can later be upgraded without `source`.

    Returns:
        The finished run.

    Example:
        >>> base = cidatf.train("photos/studio", "runs/base")
    """
    return upgrade(source=source, output_dir=output_dir, **options)


@takes(CidaConfig)
def upgrade(model: PathLike | None = None, *, output_dir: PathLike, **options: Any) -> Run:
    """Moves a model to an unlabeled `target`, and teaches it the classes of the `shots` (CIDA).

    With `source` in place of `model`, it trains the source model first. With neither, it makes a
    first model from `descriptions`. Unless `augment` is given, it is the model's.

    Returns:
        The finished run. A model that is held raises nothing: read `held` and `verdict`.

    Example:
        >>> cidatf.upgrade(base, target="photos/store", shots="photos/new", output_dir="runs/b")
    """
    config = CidaConfig(output_dir=output_dir, **_inheriting(model, options, ["augment"]))
    with _started(config):
        from cidatf.commands.cida import run_cida

        if config.method == "cida":
            return run_cida(config)
        from cidatf.research.methods import run_upgrade_method

        return run_upgrade_method(config)


@takes(FollowConfig)
def follow(model: PathLike | None = None, *, output_dir: PathLike, **options: Any) -> Run:
    """Follows the unlabeled `targets` in order, from a `source` or from an earlier run (F2L).

    A setting that is not given is that of the F2L run that it continues, or else the default.

    Returns:
        The finished run. A model that is held raises nothing: read `held` and `verdict`.

    Example:
        >>> day = cidatf.follow(source="images/noon", targets=["images/dusk"], output_dir="day")
        >>> cidatf.follow(day, targets=["images/fog"], output_dir="fog")
    """
    config = FollowConfig(output_dir=output_dir, **_inheriting(model, options))
    with _started(config):
        from cidatf.commands.f2l import run_follow

        if config.method == "f2l":
            return run_follow(config)
        from cidatf.research.methods import run_follow_method

        return run_follow_method(config)


@takes(AdoptConfig)
def adopt(
    classifier: PathLike | None = None, output_dir: PathLike | None = None, **options: Any
) -> Run:
    """Makes a first model of a classifier that was trained elsewhere, or of its predictions.

    Returns:
        The finished run.

    Example:
        >>> base = cidatf.adopt("cups.keras", "runs/base", class_names="cup,mug", images="photos")
    """
    config = AdoptConfig(classifier=classifier, output_dir=output_dir or "", **options)
    with _started(config):
        from cidatf.commands.adopt import run_adopt

        return run_adopt(config)


@takes(EditConfig)
def edit(model: PathLike, output_dir: Any = None, **options: Any) -> Run:
    """Changes classes, sets an operating point, or tidies the example store. It trains nothing.

    Returns:
        The finished run. If only the store changed, that is the `model`, with no metrics.

    Example:
        >>> cidatf.edit("runs/store", "runs/tidy", rename={"mug": "cup"}, retire=["vase"])
        >>> cidatf.edit("runs/line", "runs/strict", test="parts/checked", good="ok", recall=0.95)
    """
    with _started(config := EditConfig(model=model, output_dir=output_dir, **options)):
        from cidatf.commands.edit import run_edit

        return run_edit(config)


@takes(DistillConfig)
def distill(model: PathLike, images: Data, output_dir: PathLike, **options: Any) -> Run:
    """Trains a small, fast student on a model's answers. The student then answers in its place.

    Returns:
        The finished run. A model that is held raises nothing: read `held` and `verdict`.

    Example:
        >>> cidatf.distill("runs/store", ["photos/studio", "photos/store"], "runs/small")
    """
    config = DistillConfig(model=model, images=images, output_dir=output_dir, **options)
    with _started(config):
        from cidatf.commands.distill import run_distill

        return run_distill(config)


@takes(PromoteConfig)
def promote(model: PathLike, labels: Data = None, **options: Any) -> Promotion:
    """Puts a model in service if all its claims hold, by these `labels` and earlier ones.

    Returns:
        The answer. A model that stays held raises nothing: read `in_service`.

    Example:
        >>> cidatf.promote("runs/store", "compare.csv").outcome
    """
    _require_paths(config := PromoteConfig(model=model, labels=labels, **options))
    from cidatf.commands.promote import promote_by_sheet, run_promote

    with noting_warnings():
        if held := promote_by_sheet(config):
            return held
    with _running(config):
        return run_promote(config)


@takes(RollbackConfig)
def rollback(model: PathLike, to: int | None = None, **options: Any) -> Path:
    """Puts the previous model of a serving folder back in service, as a new version.

    Returns:
        The folder of that version.

    Example:
        >>> cidatf.rollback("savedmodels/base")
    """
    from cidatf.commands.rollback import run_rollback

    return run_rollback(RollbackConfig(model=model, to=to, **options))


@takes(ExportConfig)
def export(model: PathLike, **options: Any) -> list[Path]:
    """Exports a finished run as the next version in a format, or raises `HeldError`.

    Returns:
        The folders of the new exports: one, or F2L's generalist and specialist.

    Example:
        >>> cidatf.export("savedmodels/day", format="onnx")
    """
    with _started(config := ExportConfig(model=model, **options)):
        from cidatf.commands.export import run_export

        return run_export(config)


@takes(LoadConfig)
def load(model: PathLike, **options: Any) -> Predictor:
    """Opens a model, which then stays in memory.

    Returns:
        A model with `predict(images)`, `class_names` and `inference_model()`.

    Example:
        >>> model = cidatf.load("runs/store")
        >>> model.predict("photos/today/1.jpg").labels
    """
    with _started(config := LoadConfig(model=model, **options)):
        from cidatf.commands.predict import run_load

        return run_load(config)


@takes(PredictConfig)
def predict(model: PathLike, images: Data, **options: Any) -> Predictions:
    """Classifies images. It opens the model anew, so for many calls use `load`.

    Returns:
        A row for each image.

    Example:
        >>> cidatf.predict("savedmodels/base", "photos/today").labels
    """
    with _started(config := PredictConfig(model=model, images=images, **options)):
        from cidatf.commands.predict import run_predict

        predictions = run_predict(config)
    assert predictions is not None
    return predictions


@takes(PredictConfig)
def predict_batches(model: PathLike, images: Data, **options: Any) -> Iterator[Predictions]:
    """As `predict`, for more images than their answers have room for. It writes no file.

    Returns:
        The answers in order, batch by batch. Unreadable images raise an error after the last.

    Example:
        >>> sum(batch.is_unknown.sum() for batch in cidatf.predict_batches("runs/base", "photos"))
    """
    config = PredictConfig(model=model, images=images, **options)
    require(not (config.output or config.explain), "only `predict` takes `output` and `explain`")
    with _started(config):
        from cidatf.commands.predict import stream_of

        batches = stream_of(config)[0].batches()

    def following() -> Predictions | None:
        # Between two batches, the caller's own settings hold.
        with _running(config):
            return next(batches, None)

    return iter(following, None)


def write_predictions(**options: Any) -> None:
    """The command `predict`, which holds no answers in memory."""
    with _started(config := PredictConfig(**options)):
        from cidatf.commands.predict import run_predict

        run_predict(config, returns=False)


@takes(EvaluateConfig)
def evaluate(model: PathLike, test: Data, **options: Any) -> dict[str, Any]:
    """Scores a model, and the one that it came from, on labeled images that it never learnt.

    Returns:
        Accuracy, and each class's precision and recall, as fractions with 90% intervals. With
        `good`, `recall` or `precision`, also the operating `point` and the whole `trade`.

    Example:
        >>> cidatf.evaluate("runs/store", "photos/checked")["model"]["accuracy"]
    """
    with _started(config := EvaluateConfig(model=model, test=test, **options)):
        from cidatf.commands.evaluate import run_evaluate

        return run_evaluate(config)


@takes(DriftConfig)
def drift(
    model: PathLike, images: Data, output_dir: PathLike = DriftConfig.output_dir, **options: Any
) -> dict[str, Any]:
    """Says whether images still look like the domains that a model knows. It trains nothing.

    Returns:
        What drift.json holds: `needs_action`, and a `finding` for each of the `batches`.

    Example:
        >>> cidatf.drift("savedmodels/base", "photos/today")["needs_action"]
    """
    config = DriftConfig(model=model, images=images, output_dir=output_dir, **options)
    with _started(config):
        from cidatf.commands.drift import run_drift

        return run_drift(config)


@takes(DiscoverConfig)
def discover(
    model: PathLike, images: Data, output_dir: PathLike, **options: Any
) -> dict[str, list[str]]:
    """Groups the images of no known class, and picks one of each group to be named.

    Returns:
        Each group's paths, the most typical first.

    Example:
        >>> cidatf.discover("runs/base", "photos/store", "runs/found", groups=10)
    """
    config = DiscoverConfig(model=model, images=images, output_dir=output_dir, **options)
    with _started(config):
        from cidatf.commands.discover import run_discover

        return run_discover(config)


@takes(ReviewConfig)
def review(model: Any = None, images: Data = None, output_dir: Any = None, **options: Any) -> Path:
    """Picks the images whose labels would help most, and writes a sheet and a page for them.

    With `check`, it picks the labeled images whose labels look wrong, and needs no model.

    Returns:
        The sheet. Once it is filled in, it serves as `shots`, or as an audit's `test`.

    Example:
        >>> cidatf.review("runs/base", "photos/store", "runs/sheet", budget=40)
    """
    config = ReviewConfig(model=model, images=images, output_dir=output_dir, **options)
    with _started(config):
        if config.check:
            from cidatf.commands.label_check import run_check

            return run_check(config)
        from cidatf.commands.review import run_review

        return run_review(config)


@takes(InspectConfig)
def inspect(model: PathLike, **options: Any) -> dict[str, Any]:
    """Shows how a model does on each domain, its classes, and the runs that led to it.

    Returns:
        What the JSON holds: `classes`, `lineage`, `history`, and more. With an example store,
        `["examples"]["domains"]` has a row for each domain.

    Example:
        >>> cidatf.inspect("savedmodels/base", quiet=True)["history"][-1]["forced"]
    """
    config = InspectConfig(model=model, **options)
    require(Path(model).exists(), f"--model: {config.model!r} does not exist")
    from cidatf.commands.inspection import run_inspect

    return run_inspect(config)


@takes(TuneConfig)
def tune(model: PathLike | None = None, *, output_dir: PathLike, **options: Any) -> Run:
    """Searches the λ of Bobu's method with KerasTuner.

    Returns:
        The finished search, whose choice is `metrics["best_lambda"]`.

    Example:
        >>> cidatf.tune(source="images/noon", targets=["images/dusk"], output_dir="runs/search")
    """
    inherited = [name for name in INHERITED if name != "method"]
    config = TuneConfig(output_dir=output_dir, **_inheriting(model, options, inherited))
    with _started(config):
        from cidatf.research.tune import run_tune

        return run_tune(config)


@takes(BenchmarkConfig)
def benchmark(output_dir: PathLike, **options: Any) -> list[dict[str, Any]]:
    """Runs `tasks` × `methods` × `seeds`, and writes tables and plots.

    Returns:
        A row for each run.

    Example:
        >>> task = {"source": "photos/studio", "target": "photos/store", "test": "photos/checked"}
        >>> methods = {"ours": {}, "SHOT": {"method": "shot", "oracle_share": 0}}
        >>> cidatf.benchmark("runs/compare", tasks={"store": task}, methods=methods)
    """
    from cidatf.research.benchmarking.plan import Plan

    plan = Plan(BenchmarkConfig(output_dir=output_dir, **options))
    with keras_defaults():
        from cidatf.research.benchmarking.runner import run_benchmark

        return run_benchmark(plan)


def _inheriting(
    model: PathLike | None, options: dict[str, Any], names: Sequence[str] = INHERITED
) -> dict[str, Any]:
    """The options with `model`, and with its settings for those of `names` that are unsaid."""
    # A learning rate of None is a choice: that of the recipe.
    blanks = {name: ... if name == "learning_rate" else None for name in names}
    unsaid = [name for name, blank in blanks.items() if options.get(name, blank) is blank]
    version = version_at(model) if model else None
    stored = stored_settings(version.model_copy if version else model) if model else {}
    # Opening a model must never run code that the model names.
    require(
        "alignment" not in unsaid or not plugins.file_of(str(stored.get("alignment"))),
        f"--model was aligned by {stored.get('alignment')!r}: give --alignment anew",
    )
    given = {name: value for name, value in options.items() if name not in unsaid}
    return given | {name: stored[name] for name in unsaid if name in stored} | {"model": model}


def _started(config: Config) -> contextlib.AbstractContextManager[None]:
    _require_paths(config)
    return _running(config)


def _require_paths(config: Config) -> None:
    """Finds a mistyped path at once, before the seconds that TensorFlow takes to import."""
    model = getattr(config, "model", None)
    require(model is None or Path(model).is_dir(), f"--model: {model!r} is not a run's folder")
    if text := getattr(config, "pixel_range", None):
        PixelRange.parse(text)
    if isinstance(config, ReadingConfig):
        locate_all(config)


@contextlib.contextmanager
def _running(config: Config) -> Iterator[None]:
    with keras_defaults(), noting_warnings():
        from cidatf.features.cluster import together

        # Workers can be joined only before TensorFlow has run anything.
        with together(isinstance(config, JobConfig | PredictConfig | DriftConfig)):
            yield
