"""The Python API: one function for each job. Options are the flags, by the same names.

Data may be a path, an array of images, a pair (images, labels), or a tf.data.Dataset.
Bad input raises `InputError` before training starts.
"""

from pathlib import Path
from typing import Any

from cidatf import plugins
from cidatf.config import (
    INHERITED,
    BenchmarkConfig,
    CidaConfig,
    Data,
    DiscoverConfig,
    EvaluateConfig,
    ExportConfig,
    FollowConfig,
    PathLike,
    PredictConfig,
    RunConfig,
    TuneConfig,
)
from cidatf.data.location import locate_all
from cidatf.errors import InputError
from cidatf.results import Predictions, Run
from cidatf.runtime import start_tensorflow
from cidatf.storage.run_folder import stored_settings
from cidatf.workflows.benchmark_plan import Plan


def train(source: Data, output_dir: PathLike, **options: Any) -> Run:
    """Trains a source model that can later be upgraded without `source`.

    >>> base = cidatf.train("photos/studio", "runs/base")
    """
    return upgrade(source=source, output_dir=output_dir, **options)


def upgrade(model: PathLike | None = None, **options: Any) -> Run:
    """Moves a model to an unlabeled `target`, and teaches it the classes of the `shots`.

    With `source` in place of `model`, it trains the source model first.

    >>> cidatf.upgrade("runs/base", target="photos/store", shots="photos/new", output_dir="runs/b")
    """
    config = CidaConfig(model=model, **options)
    _start(config)
    from cidatf.workflows.upgrade import run_cida

    return run_cida(config)


def follow(model: PathLike | None = None, **options: Any) -> Run:
    """Follows the unlabeled `targets` in order, from a `source` or from an earlier run.

    Settings that are not given are those of the F2L run that it continues.

    >>> cidatf.follow(source="images/noon", targets=["images/dusk"], output_dir="runs/day")
    >>> cidatf.follow("runs/day", targets=["images/fog"], output_dir="runs/fog")
    """
    config = FollowConfig(model=model, **_with_inherited(model, options))
    _start(config)
    from cidatf.workflows.follow import run_follow

    return run_follow(config)


def tune(model: PathLike | None = None, **options: Any) -> Run:
    """Searches Bobu's λ, with the options of `follow`. `metrics["best_lambda"]` is its choice.

    >>> cidatf.tune(source="images/noon", targets=["images/dusk"], output_dir="runs/search")
    """
    config = TuneConfig(model=model, **_with_inherited(model, {"method": "bobu"} | options))
    _start(config)
    from cidatf.workflows.tune import run_tune

    return run_tune(config)


def export(model: PathLike, **options: Any) -> list[Path]:
    """Exports a finished run again, and returns the new SavedModels' folders.

    >>> cidatf.export("runs/day", export_dir="/srv/models/day")
    """
    config = ExportConfig(model=model, **options)
    _start(config)
    from cidatf.workflows.export import run_export

    return run_export(config)


def predict(model: PathLike, images: Data, **options: Any) -> Predictions:
    """Classifies images, and writes a CSV file if given an `output`.

    >>> cidatf.predict("runs/store", "photos/today").labels
    """
    config = PredictConfig(model=model, images=images, **options)
    _start(config)
    from cidatf.workflows.predict import run_predict

    return run_predict(config)


def evaluate(model: PathLike, test: Data, **options: Any) -> dict[str, Any]:
    """Scores a model, and the one that it came from, on labeled images.

    >>> cidatf.evaluate("runs/store", "photos/checked")["model"]["accuracy"]
    """
    config = EvaluateConfig(model=model, test=test, **options)
    _start(config)
    from cidatf.workflows.evaluate import run_evaluate

    return run_evaluate(config)


def discover(
    model: PathLike, images: Data, output_dir: PathLike, **options: Any
) -> dict[str, list[str]]:
    """Groups the images of no known class. Returns each group's paths, the most typical first.

    >>> cidatf.discover("runs/base", "photos/store", "runs/found", groups=10)
    """
    config = DiscoverConfig(model=model, images=images, output_dir=output_dir, **options)
    _start(config)
    from cidatf.workflows.discover import run_discover

    return run_discover(config)


def benchmark(output_dir: PathLike, **options: Any) -> list[dict[str, Any]]:
    """Runs `tasks` × `methods` × `seeds`, writes tables and plots, and returns a row for each run.

    >>> task = {"source": "photos/studio", "target": "photos/store", "new_classes": ["mug"]}
    >>> methods = {"ours": {}, "SHOT": {"method": "shot"}}
    >>> cidatf.benchmark("runs/compare", tasks={"store": task}, methods=methods)
    """
    plan = Plan(BenchmarkConfig(output_dir=output_dir, **options))
    start_tensorflow()
    from cidatf.workflows.benchmark import run_benchmark

    return run_benchmark(plan)


def _with_inherited(model: PathLike | None, options: dict[str, Any]) -> dict[str, Any]:
    stored = stored_settings(model) if model else {}
    # Opening a model must never run code that the model names.
    if "alignment" not in options and plugins.file_of(str(stored.get("alignment"))):
        raise InputError(f"--model was aligned by {stored['alignment']!r}: give --alignment anew")
    return {name: stored[name] for name in INHERITED if name in stored} | options


def _start(config: Any) -> None:
    """Finds a mistyped path at once, before the seconds that TensorFlow takes to import."""
    if config.model is not None and not Path(config.model).is_dir():
        raise InputError(f"--model: {str(config.model)!r} is not a run's folder")
    locate_all(config)
    start_tensorflow()
    if isinstance(config, RunConfig):
        from cidatf.training.strategy import choose_strategy

        # Workers can be joined only before TensorFlow has run anything.
        choose_strategy()
