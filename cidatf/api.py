"""The Python API: one function for each job. Options are the flags, by the same names.

Data may be a path, a list of paths or of PIL images, an array of one image or many, a pair
(images, labels), or a tf.data.Dataset. A `Run` serves wherever a model's folder does, and a flag's
own syntax as its value. Bad input raises `InputError` before training starts.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from cidatf import plugins
from cidatf.config import (
    CACHE_GIGABYTES,
    DRIFT_FOLDER,
    INHERITED,
    AdoptConfig,
    BenchmarkConfig,
    CidaConfig,
    Data,
    Descriptions,
    DiscoverConfig,
    DriftConfig,
    EditConfig,
    EvaluateConfig,
    ExportConfig,
    FollowConfig,
    InspectConfig,
    JobConfig,
    Options,
    PathLike,
    PredictConfig,
    ReviewConfig,
    TuneConfig,
)
from cidatf.data.location import locate_all
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError
from cidatf.model.manifest import stored_settings
from cidatf.options import suggesting
from cidatf.research.benchmarking.plan import Plan
from cidatf.results import Predictions, Run
from cidatf.runtime import keras_defaults, start_tensorflow

if TYPE_CHECKING:
    from keras.callbacks import Callback

    from cidatf.model.predictor import Predictor as Model
else:
    # Importing them would start TensorFlow.
    Callback = Model = Any

# A list, or the names with commas between them.
Names = Sequence[str | int] | str


@suggesting
def train(
    source: Data,
    output_dir: PathLike,
    *,
    test: Data | None = None,
    source_test: Data | None = None,
    recipe: str = "tuned",
    seed: int = 0,
    effort: float = 1.0,
    learning_rate: float | None = None,
    augment: Names | None = None,
    precision: str = "float32",
    callbacks: Sequence[Callback] = (),
    backbone: PathLike = "auto",
    finetune: bool = False,
    all_images: bool = False,
    feature_layer: str | None = None,
    scaling: str | None = None,
    pooling: str | None = None,
    image_size: int | None = None,
    channels: int | None = None,
    contrast: str = "auto",
    export: bool = True,
    export_dir: PathLike | None = None,
    report: bool = True,
    overwrite: bool = False,
    force: bool = False,
    require: str = "doubtful",
    shared_classes: Names = (),
    aliases: Names | Mapping[str, str] = (),
    label_column: str | None = None,
    pixel_range: str | None = None,
    skip_bad_images: bool = False,
    data_dir: PathLike | None = None,
    data_hint: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: float = CACHE_GIGABYTES,
    quiet: bool = False,
    model: PathLike | None = None,
    target: Data | None = None,
    shots: Data | None = None,
    descriptions: Descriptions | None = None,
    reject: Data | None = None,
    new_classes: Names = (),
    num_shots: int = 1,
    junk: Data | None = None,
    method: str = "cida",
    without: Names = (),
    confident_share: float | None = None,
    oracle_share: float | None = None,
    threshold: float | None = None,
    give_source: bool = False,
) -> Run:
    """Trains a source model that can later be upgraded without `source`.

    Args:
        source: Labeled images: a folder for each class, a list, or arrays.
        output_dir: The run's folder, for the model, the metrics and the report.
        test: Labeled images, used for the scores only.
        effort: Scales every stage's number of steps.
        callbacks: Keras callbacks, to which each stage of training is one `fit`.
        backbone: A first model's network: a name, a keras-hub preset or a .keras file.

    The other arguments are those of `upgrade`.

    Returns:
        The finished run.

    Example:
        >>> base = cidatf.train("photos/studio", "runs/base")
    """
    return upgrade(**locals())


@suggesting
def upgrade(
    model: PathLike | None = None,
    *,
    output_dir: PathLike,
    source: Data | None = None,
    target: Data | None = None,
    shots: Data | None = None,
    descriptions: Descriptions | None = None,
    reject: Data | None = None,
    test: Data | None = None,
    source_test: Data | None = None,
    recipe: str = "tuned",
    seed: int = 0,
    effort: float = 1.0,
    learning_rate: float | None = None,
    augment: Names | None = None,
    precision: str = "float32",
    callbacks: Sequence[Callback] = (),
    backbone: PathLike = "auto",
    finetune: bool = False,
    all_images: bool = False,
    feature_layer: str | None = None,
    scaling: str | None = None,
    pooling: str | None = None,
    image_size: int | None = None,
    channels: int | None = None,
    contrast: str = "auto",
    export: bool = True,
    export_dir: PathLike | None = None,
    report: bool = True,
    overwrite: bool = False,
    force: bool = False,
    require: str = "doubtful",
    shared_classes: Names = (),
    new_classes: Names = (),
    num_shots: int = 1,
    junk: Data | None = None,
    method: str = "cida",
    without: Names = (),
    confident_share: float | None = None,
    oracle_share: float | None = None,
    threshold: float | None = None,
    give_source: bool = False,
    aliases: Names | Mapping[str, str] = (),
    label_column: str | None = None,
    pixel_range: str | None = None,
    skip_bad_images: bool = False,
    data_dir: PathLike | None = None,
    data_hint: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: float = CACHE_GIGABYTES,
    quiet: bool = False,
) -> Run:
    """Moves a model to an unlabeled `target`, and teaches it the classes of the `shots` (CIDA).

    With `source` in place of `model`, it trains the source model first. With neither, it makes a
    first model from `descriptions`.

    Args:
        model: An earlier run, or its folder, to go on from. It is only read.
        output_dir: The run's folder, for the model, the metrics and the report.
        source: Labeled images to train a first model on.
        target: Unlabeled images of the new domain.
        shots: One labeled image or more of each new class; known classes may have some.
        descriptions: Classes in words: a file of `label,description`, or a dictionary.
        reject: Examples of images that belong to no class.
        test: Labeled images, used for the scores only.
        source_test: Labeled images of an earlier domain, to score what is kept.
        recipe: "tuned", or "paper" for the method as published.
        seed: Fixes every random choice.
        effort: Scales every stage's number of steps.
        learning_rate: Replaces the recipe's learning rates.
        augment: "auto", "none", or the changes that keep an image's class. Else the model's.
        precision: "float32", or "mixed_bfloat16" for recent GPUs.
        callbacks: Keras callbacks, to which each stage of training is one `fit`.
        backbone: A first model's network: a name, a keras-hub preset or a .keras file.
        finetune: Train a pretrained backbone too.
        all_images: Show a frozen backbone all of a large domain, and not a sample.
        feature_layer: The backbone's layer that gives the features.
        scaling: The pixel values that the backbone expects.
        pooling: How its output becomes one vector: "mean", "max", "first" or "flatten".
        image_size: The side that images are resized to.
        channels: 1 for grey, 3 for colour.
        contrast: "local" makes small images alike in any light, and "plain" does not.
        export: Whether to export a SavedModel.
        export_dir: Where exports go, if not to savedmodels/<name of the first run>.
        report: Whether to write report.html.
        overwrite: Replace the run in `output_dir`.
        force: Export, and go on, even after a failed verdict.
        require: The least verdict that is exported: "doubtful" or "ok".
        shared_classes: Benchmarks: the known classes to keep in labeled data.
        new_classes: Benchmarks: the classes whose shots are drawn from a labeled `target`.
        num_shots: Benchmarks: how many of each. With 0, their names must do.
        junk: Benchmarks: images of no class to hide in `target`, and to score as such.
        method: "cida", a baseline, or your own as "FILE.py:FUNCTION".
        without: Ablations: the ingredients to leave out.
        confident_share: The share of each class's pseudo-labels that is trained on.
        oracle_share: Baselines: the share of unknown images that get true labels.
        threshold: For dann and uan: an image that scores less is unknown.
        give_source: Hand the source's images to a method of your own.
        aliases: Other spellings of classes, as "OTHER=NAME" pairs.
        label_column: The column of a list that holds the labels.
        pixel_range: Black and white in images that are not 8-bit, as "0..4095".
        skip_bad_images: Name unreadable images, and go on without them.
        data_dir: The folder under which relative data paths are looked up.
        data_hint: What to tell a user whose data is missing.
        cache_dir: Where backbones and their features are kept.
        cache_limit: The gigabytes that they may take.
        quiet: Print only errors and warnings.

    Returns:
        The finished run. A failed verdict raises nothing: read its `verdict`.

    Example:
        >>> cidatf.upgrade(base, target="photos/store", shots="photos/new", output_dir="runs/b")
    """
    config = CidaConfig(**_with_inherited(locals(), ["augment"]))
    _start(config)
    from cidatf.commands.cida import run_cida

    with keras_defaults():
        return run_cida(config)


@suggesting
def follow(
    model: PathLike | None = None,
    *,
    output_dir: PathLike,
    source: Data | None = None,
    targets: Sequence[Data] | PathLike = (),
    tests: Sequence[Data] | PathLike = (),
    shots: Data | None = None,
    recipe: str | None = None,
    seed: int | None = None,
    effort: float | None = None,
    learning_rate: float | EllipsisType | None = ...,
    augment: Names | None = None,
    precision: str = "float32",
    callbacks: Sequence[Callback] = (),
    backbone: PathLike = "auto",
    finetune: bool = False,
    all_images: bool = False,
    feature_layer: str | None = None,
    scaling: str | None = None,
    pooling: str | None = None,
    image_size: int | None = None,
    channels: int | None = None,
    contrast: str = "auto",
    export: bool = True,
    export_dir: PathLike | None = None,
    report: bool = True,
    overwrite: bool = False,
    force: bool = False,
    require: str = "doubtful",
    shared_classes: Names = (),
    method: str | None = None,
    alignment: str | None = None,
    bobu_lambda: float | None = None,
    specialist_init: str | None = None,
    memory_size: int | None = None,
    memory_cap: int | None = None,
    aliases: Names | Mapping[str, str] = (),
    label_column: str | None = None,
    pixel_range: str | None = None,
    skip_bad_images: bool = False,
    data_dir: PathLike | None = None,
    data_hint: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: float = CACHE_GIGABYTES,
    quiet: bool = False,
) -> Run:
    """Follows the unlabeled `targets` in order, from a `source` or from an earlier run (F2L).

    A setting that is not given is that of the F2L run that it continues, or else the default.

    Args:
        model: An earlier run, or its folder, to go on from. It is only read.
        output_dir: The run's folder, for the model, the metrics and the report.
        source: Labeled images to train a first model on.
        targets: The unlabeled domains, in order.
        tests: Labeled images of each domain, the source first, for the scores only.
        shots: Labels for some images of the targets, such as a sheet of `review`.
        recipe: "tuned", or "paper" for the method as published.
        seed: Fixes every random choice.
        effort: Scales every stage's number of steps.
        learning_rate: Replaces the recipe's learning rates.
        augment: "auto", "none", or the changes that keep an image's class. Else the model's.
        precision: "float32", or "mixed_bfloat16" for recent GPUs.
        callbacks: Keras callbacks, to which each stage of training is one `fit`.
        backbone: A first model's network: a name, a keras-hub preset or a .keras file.
        finetune: Train a pretrained backbone too.
        all_images: Show a frozen backbone all of a large domain, and not a sample.
        feature_layer: The backbone's layer that gives the features.
        scaling: The pixel values that the backbone expects.
        pooling: How its output becomes one vector: "mean", "max", "first" or "flatten".
        image_size: The side that images are resized to.
        channels: 1 for grey, 3 for colour.
        contrast: "local" makes small images alike in any light, and "plain" does not.
        export: Whether to export a SavedModel.
        export_dir: Where exports go, if not to savedmodels/<name of the first run>.
        report: Whether to write report.html.
        overwrite: Replace the run in `output_dir`.
        force: Export, and go on, even after a failed verdict.
        require: The least verdict that is exported: "doubtful" or "ok".
        shared_classes: Benchmarks: the known classes to keep in labeled data.
        method: "f2l", or a method that its paper compares with.
        alignment: How the specialist adapts: a name, or "FILE.py:FUNCTION".
        bobu_lambda: The weight of replay in the method "bobu".
        specialist_init: Start each specialist from the last "specialist" or "generalist".
        memory_size: Images of each domain that the model folder keeps.
        memory_cap: Images of all domains together that it keeps.
        aliases: Other spellings of classes, as "OTHER=NAME" pairs.
        label_column: The column of a list that holds the labels.
        pixel_range: Black and white in images that are not 8-bit, as "0..4095".
        skip_bad_images: Name unreadable images, and go on without them.
        data_dir: The folder under which relative data paths are looked up.
        data_hint: What to tell a user whose data is missing.
        cache_dir: Where backbones and their features are kept.
        cache_limit: The gigabytes that they may take.
        quiet: Print only errors and warnings.

    Returns:
        The finished run. A failed verdict raises nothing: read its `verdict`.

    Example:
        >>> day = cidatf.follow(source="images/noon", targets=["images/dusk"], output_dir="day")
        >>> cidatf.follow(day, targets=["images/fog"], output_dir="fog")
    """
    config = FollowConfig(**_with_inherited(locals()))
    _start(config)
    from cidatf.commands.f2l import run_follow

    with keras_defaults():
        return run_follow(config)


@suggesting
def tune(
    model: PathLike | None = None,
    *,
    output_dir: PathLike,
    source: Data | None = None,
    targets: Sequence[Data] | PathLike = (),
    tests: Sequence[Data] | PathLike = (),
    shots: Data | None = None,
    tuner: str = "grid",
    objective: str = "label_free",
    trials: int = 5,
    lambda_min: float = 0.001,
    lambda_max: float = 10.0,
    recipe: str | None = None,
    seed: int | None = None,
    effort: float | None = None,
    learning_rate: float | EllipsisType | None = ...,
    augment: Names | None = None,
    precision: str = "float32",
    callbacks: Sequence[Callback] = (),
    backbone: PathLike = "auto",
    finetune: bool = False,
    all_images: bool = False,
    feature_layer: str | None = None,
    scaling: str | None = None,
    pooling: str | None = None,
    image_size: int | None = None,
    channels: int | None = None,
    contrast: str = "auto",
    export: bool = False,
    export_dir: PathLike | None = None,
    report: bool = True,
    overwrite: bool = False,
    force: bool = False,
    require: str = "doubtful",
    shared_classes: Names = (),
    method: str = "bobu",
    alignment: str | None = None,
    bobu_lambda: float | None = None,
    specialist_init: str | None = None,
    memory_size: int | None = None,
    memory_cap: int | None = None,
    aliases: Names | Mapping[str, str] = (),
    label_column: str | None = None,
    pixel_range: str | None = None,
    skip_bad_images: bool = False,
    data_dir: PathLike | None = None,
    data_hint: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: float = CACHE_GIGABYTES,
    quiet: bool = False,
) -> Run:
    """Searches the λ of Bobu's method with KerasTuner.

    Args:
        tuner: "grid", "random" or "bayesian".
        objective: "label_free", or "oracle", which chooses by the labels of `tests`.
        trials: How many values to try.
        lambda_min: The lower end of the logarithmic range.
        lambda_max: Its upper end.

    The other arguments are those of `follow`.

    Returns:
        The finished search, whose choice is `metrics["best_lambda"]`.

    Example:
        >>> cidatf.tune(source="images/noon", targets=["images/dusk"], output_dir="runs/search")
    """
    config = TuneConfig(**_with_inherited(locals()))
    _start(config)
    from cidatf.research.tune import run_tune

    with keras_defaults():
        return run_tune(config)


@suggesting
def load(
    model: PathLike,
    *,
    specialist: bool = False,
    pixel_range: str | None = None,
) -> Model:
    """Opens a run's model, which then stays in memory.

    Args:
        model: A run, or its folder.
        specialist: Of an F2L run, take the specialist and not the generalist.
        pixel_range: Black and white in images that are not 8-bit, if not the model's own.

    Returns:
        A model with `predict(images)`, `class_names` and `inference_model()`.

    Example:
        >>> model = cidatf.load("runs/store")
        >>> model.predict("photos/today/1.jpg").labels
    """
    _require_folder(model)
    start_tensorflow()
    from cidatf.commands.predict import open_model

    with keras_defaults():
        return open_model(model, specialist, pixel_range)


@suggesting
def predict(
    model: PathLike,
    images: Data,
    *,
    output: PathLike | None = None,
    top_k: int = 1,
    specialist: bool = False,
    aliases: Names | Mapping[str, str] = (),
    label_column: str | None = None,
    pixel_range: str | None = None,
    skip_bad_images: bool = False,
    data_dir: PathLike | None = None,
    data_hint: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: float = CACHE_GIGABYTES,
    quiet: bool = False,
) -> Predictions:
    """Classifies images. It opens the model anew, so for many calls use `load`.

    Args:
        model: A run, or its folder.
        images: The images.
        output: A CSV file to write.
        top_k: How many of the likeliest classes the CSV file gives.
        specialist: Of an F2L run, take the specialist and not the generalist.
        aliases: Other spellings of classes, as "OTHER=NAME" pairs.
        label_column: The column of a list that holds the labels.
        pixel_range: Black and white in images that are not 8-bit, as "0..4095".
        skip_bad_images: Name unreadable images, and go on without them.
        data_dir: The folder under which relative data paths are looked up.
        data_hint: What to tell a user whose data is missing.
        cache_dir: Where backbones and their features are kept.
        cache_limit: The gigabytes that they may take.
        quiet: Print only errors and warnings.

    Returns:
        A row for each image.

    Example:
        >>> cidatf.predict("runs/store", "photos/today").labels
    """
    config = PredictConfig(**locals())
    _start(config)
    from cidatf.commands.predict import run_predict

    with keras_defaults():
        return run_predict(config)


@suggesting
def evaluate(
    model: PathLike,
    test: Data,
    *,
    against: PathLike | None = None,
    output: PathLike | None = None,
    aliases: Names | Mapping[str, str] = (),
    label_column: str | None = None,
    pixel_range: str | None = None,
    skip_bad_images: bool = False,
    data_dir: PathLike | None = None,
    data_hint: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: float = CACHE_GIGABYTES,
    quiet: bool = False,
) -> dict[str, Any]:
    """Scores a model, and the one that it came from, on labeled images.

    Args:
        model: A run, or its folder.
        test: Labeled images, or the sheet of an audit.
        against: Another run to compare it with.
        output: A JSON file to write the scores to.
        aliases: Other spellings of classes, as "OTHER=NAME" pairs.
        label_column: The column of a list that holds the labels.
        pixel_range: Black and white in images that are not 8-bit, as "0..4095".
        skip_bad_images: Name unreadable images, and go on without them.
        data_dir: The folder under which relative data paths are looked up.
        data_hint: What to tell a user whose data is missing.
        cache_dir: Where backbones and their features are kept.
        cache_limit: The gigabytes that they may take.
        quiet: Print only errors and warnings.

    Returns:
        Accuracy, and each class's precision and recall, as fractions with 90% intervals.

    Example:
        >>> cidatf.evaluate("runs/store", "photos/checked")["model"]["accuracy"]
    """
    config = EvaluateConfig(**locals())
    _start(config)
    from cidatf.commands.evaluate import run_evaluate

    with keras_defaults():
        return run_evaluate(config)


@suggesting
def discover(
    model: PathLike,
    images: Data,
    output_dir: PathLike,
    *,
    groups: int | None = None,
    descriptions: Descriptions | None = None,
    overwrite: bool = False,
    seed: int = 0,
    effort: float = 1.0,
    aliases: Names | Mapping[str, str] = (),
    label_column: str | None = None,
    pixel_range: str | None = None,
    skip_bad_images: bool = False,
    data_dir: PathLike | None = None,
    data_hint: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: float = CACHE_GIGABYTES,
    quiet: bool = False,
) -> dict[str, list[str]]:
    """Groups the images of no known class, and picks one of each group to be named.

    Args:
        model: A run, or its folder.
        images: Unlabeled images.
        output_dir: Where the picks and their page go.
        groups: How many at most; twice the new classes that you expect is good.
        descriptions: Names to suggest: a file of `label,description`, or a dictionary.
        overwrite: Replace the picks in `output_dir`.
        seed: Fixes every random choice.
        effort: Scales every stage's number of steps.
        aliases: Other spellings of classes, as "OTHER=NAME" pairs.
        label_column: The column of a list that holds the labels.
        pixel_range: Black and white in images that are not 8-bit, as "0..4095".
        skip_bad_images: Name unreadable images, and go on without them.
        data_dir: The folder under which relative data paths are looked up.
        data_hint: What to tell a user whose data is missing.
        cache_dir: Where backbones and their features are kept.
        cache_limit: The gigabytes that they may take.
        quiet: Print only errors and warnings.

    Returns:
        Each group's paths, the most typical first.

    Example:
        >>> cidatf.discover("runs/base", "photos/store", "runs/found", groups=10)
    """
    config = DiscoverConfig(**locals())
    _start(config)
    from cidatf.commands.discover import run_discover

    with keras_defaults():
        return run_discover(config)


@suggesting
def review(
    model: PathLike,
    images: Data,
    output_dir: PathLike,
    *,
    budget: int | None = None,
    labels: Data | None = None,
    audit: bool = False,
    against: PathLike | None = None,
    overwrite: bool = False,
    seed: int = 0,
    effort: float = 1.0,
    aliases: Names | Mapping[str, str] = (),
    label_column: str | None = None,
    pixel_range: str | None = None,
    skip_bad_images: bool = False,
    data_dir: PathLike | None = None,
    data_hint: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: float = CACHE_GIGABYTES,
    quiet: bool = False,
) -> Path:
    """Picks the images whose labels would help most, and writes a sheet and a page for them.

    Args:
        model: A run, or its folder.
        images: Unlabeled images.
        output_dir: Where labels.csv and review.html go.
        budget: How many to pick; by default 5 a class, or 60 for an audit.
        labels: The labels of earlier rounds. They are carried over.
        audit: Draw a fair sample for `evaluate`, and not images to teach with.
        against: For an audit: another run. Most picks are where the two disagree.
        overwrite: Replace a sheet in `output_dir` that has not been filled in.
        seed: Fixes every random choice.
        effort: Scales every stage's number of steps.
        aliases: Other spellings of classes, as "OTHER=NAME" pairs.
        label_column: The column of a list that holds the labels.
        pixel_range: Black and white in images that are not 8-bit, as "0..4095".
        skip_bad_images: Name unreadable images, and go on without them.
        data_dir: The folder under which relative data paths are looked up.
        data_hint: What to tell a user whose data is missing.
        cache_dir: Where backbones and their features are kept.
        cache_limit: The gigabytes that they may take.
        quiet: Print only errors and warnings.

    Returns:
        The sheet. Once it is filled in, it serves as `shots`, or as an audit's `test`.

    Example:
        >>> cidatf.review("runs/base", "photos/store", "runs/sheet", budget=40)
    """
    config = ReviewConfig(**locals())
    _start(config)
    from cidatf.commands.review import run_review

    with keras_defaults():
        return run_review(config)


@suggesting
def drift(
    model: PathLike,
    images: Data,
    output_dir: PathLike = DRIFT_FOLDER,
    *,
    aliases: Names | Mapping[str, str] = (),
    label_column: str | None = None,
    pixel_range: str | None = None,
    skip_bad_images: bool = False,
    data_dir: PathLike | None = None,
    data_hint: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: float = CACHE_GIGABYTES,
    quiet: bool = False,
) -> dict[str, Any]:
    """Says whether images still look like the domains that a model knows. It trains nothing.

    Args:
        model: A run, or its folder.
        images: A batch of unlabeled images, or a list of batches in order.
        output_dir: Where drift.json and drift.html go.
        aliases: Other spellings of classes, as "OTHER=NAME" pairs.
        label_column: The column of a list that holds the labels.
        pixel_range: Black and white in images that are not 8-bit, as "0..4095".
        skip_bad_images: Name unreadable images, and go on without them.
        data_dir: The folder under which relative data paths are looked up.
        data_hint: What to tell a user whose data is missing.
        cache_dir: Where backbones and their features are kept.
        cache_limit: The gigabytes that they may take.
        quiet: Print only errors and warnings.

    Returns:
        What drift.json holds: `needs_action`, and a `finding` for each of the `batches`.

    Example:
        >>> cidatf.drift("runs/store", "photos/today")["needs_action"]
    """
    config = DriftConfig(**locals())
    _start(config)
    from cidatf.commands.drift import run_drift

    with keras_defaults():
        return run_drift(config)


@suggesting
def export(
    model: PathLike,
    *,
    export_dir: PathLike | None = None,
    force: bool = False,
    format: str = "savedmodel",
) -> list[Path]:
    """Exports a finished run, as the next version in a format.

    Args:
        model: A run, or its folder.
        export_dir: Where exports go, if not to savedmodels/<name of the first run>.
        force: Export even after a failed verdict.
        format: "savedmodel" for TF Serving, "keras", "litert" or "onnx".

    Returns:
        The folders of the new exports: one, or F2L's generalist and specialist.

    Example:
        >>> cidatf.export("runs/day", export_dir="/srv/models/day")
    """
    config = ExportConfig(**locals())
    _start(config)
    from cidatf.commands.export import run_export

    with keras_defaults():
        return run_export(config)


@suggesting
def adopt(
    classifier: PathLike | None = None,
    output_dir: PathLike | None = None,
    *,
    class_names: Names | PathLike = (),
    images: Data | None = None,
    predictions: Any = None,
    scaling: str | None = None,
    resize: str | None = None,
    feature_layer: str | None = None,
    image_size: int | None = None,
    finetune: bool | None = None,
    backbone: PathLike = "auto",
    channels: int | None = None,
    contrast: str = "auto",
    all_images: bool = False,
    effort: float = 1.0,
    seed: int = 0,
    export: bool = True,
    export_dir: PathLike | None = None,
    report: bool = True,
    overwrite: bool = False,
    force: bool = False,
    require: str = "doubtful",
    aliases: Names | Mapping[str, str] = (),
    label_column: str | None = None,
    pixel_range: str | None = None,
    skip_bad_images: bool = False,
    data_dir: PathLike | None = None,
    data_hint: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: float = CACHE_GIGABYTES,
    quiet: bool = False,
) -> Run:
    """Makes a first model of a classifier that was trained elsewhere.

    Args:
        classifier: A .keras or .h5 file, or a keras-hub preset. Its answers stay as they are.
        output_dir: The run's folder, for the model, the metrics and the report.
        class_names: In the order of the outputs, or a file that lists them.
        images: Unlabeled images of the kind that the classifier handles well.
        predictions: In place of a classifier: any model's labels or probabilities for `images`,
            as a CSV file, or as an array in their order. One of cidatf's networks learns them.
        scaling: The pixel values that the classifier takes, as "0..1". If unsaid, it is guessed.
        resize: How its images were resized: "bilinear", "antialiased", "nearest" or "bicubic".
        feature_layer: The layer whose output describes an image. If unsaid, it is found.
        image_size: The side of its images, if it takes any size.
        finetune: Whether upgrades train its layers. If unsaid, only those for small images.

    The other arguments are those of `upgrade`.

    Returns:
        The finished run.

    Example:
        >>> base = cidatf.adopt("cups.keras", "runs/base", class_names="cup,mug", images="photos")
    """
    config = AdoptConfig(**locals())
    _start(config)
    from cidatf.commands.adopt import run_adopt

    with keras_defaults():
        return run_adopt(config)


@suggesting
def edit(
    model: PathLike,
    output_dir: PathLike,
    *,
    rename: Names | Mapping[str, str] = (),
    retire: Names = (),
    export: bool = True,
    export_dir: PathLike | None = None,
    overwrite: bool = False,
    force: bool = False,
    require: str = "doubtful",
    quiet: bool = False,
) -> Run:
    """Renames, merges or retires classes, with no data and no training.

    Args:
        model: A run, or its folder. It is only read.
        output_dir: The new run's folder.
        rename: Old names and their new ones. Classes that end up with one name are merged.
        retire: The classes that the model is no longer to give.

    The other arguments are those of `upgrade`.

    Returns:
        The finished run.

    Example:
        >>> cidatf.edit("runs/store", "runs/tidy", rename={"mug": "cup"}, retire=["vase"])
    """
    config = EditConfig(**locals())
    _start(config)
    from cidatf.commands.edit import run_edit

    with keras_defaults():
        return run_edit(config)


@suggesting
def inspect(model: PathLike, *, json: bool = False, quiet: bool = False) -> dict[str, Any]:
    """Shows a model's classes, its network, and each step that led to it.

    Args:
        model: A run, an export, or a folder of exports for its newest.
        json: Print JSON, and not text.
        quiet: Print no text.

    Returns:
        What the JSON holds: `classes`, `backbone`, `lineage`, `holds_images` and more.

    Example:
        >>> cidatf.inspect("savedmodels/base", quiet=True)["export"]["forced"]
    """
    config = InspectConfig(**locals())
    start_tensorflow()
    from cidatf.commands.inspection import run_inspect

    return run_inspect(config)


@suggesting
def benchmark(
    output_dir: PathLike,
    *,
    tasks: Mapping[str, Options | Sequence[Options]],
    methods: Mapping[str, Options],
    common: Options | None = None,
    published: Mapping[str, Sequence[str]] | None = None,
    name: str = "results",
    command: str = "cida",
    seeds: Sequence[int] | str = (0, 1, 2),
    source_seed: int | None = None,
    scores: Names = (),
    only: Names = (),
    overwrite: bool = False,
    page: PathLike | None = None,
    data_dir: PathLike | None = None,
    cache_dir: PathLike | None = None,
    quiet: bool = False,
) -> list[dict[str, Any]]:
    """Runs `tasks` × `methods` × `seeds`, and writes tables and plots.

    Args:
        output_dir: Where runs, tables and plots go. Benchmarks may share one.
        tasks: By name: the options of a run, or a list of them for upgrades in a row.
        methods: By name: the options that make the method.
        common: Options of every run, which tasks and then methods override.
        published: By method: a paper's figures, as "72.2/72.6" for each task.
        name: The stem of the written files' names.
        command: "cida" or "f2l": whether the options are those of `upgrade` or of `follow`.
        seeds: A seed draws the same shots for every method.
        source_seed: Upgrade one source model, of this seed, with all `seeds`.
        scores: What the table shows.
        only: Run only these tasks or methods.
        overwrite: Make those runs anew, with their source models.
        page: A Markdown file whose <!-- NAME --> section takes the table.
        data_dir: The folder under which relative data paths are looked up.
        cache_dir: Where backbones and their features are kept.
        quiet: Print only errors and warnings.

    Returns:
        A row for each run.

    Example:
        >>> task = {"source": "photos/studio", "target": "photos/store", "test": "photos/checked"}
        >>> methods = {"ours": {}, "SHOT": {"method": "shot", "oracle_share": 0}}
        >>> cidatf.benchmark("runs/compare", tasks={"store": task}, methods=methods)
    """
    common, published = common or {}, published or {}
    plan = Plan(BenchmarkConfig(**locals()))
    start_tensorflow()
    from cidatf.research.benchmarking.runner import run_benchmark

    with keras_defaults():
        return run_benchmark(plan)


def _with_inherited(arguments: dict[str, Any], names: Sequence[str] = INHERITED) -> dict[str, Any]:
    # A learning rate of None is a choice: that of the recipe.
    unsaid = [n for n in names if arguments[n] is (... if n == "learning_rate" else None)]
    stored = stored_settings(arguments["model"]) if arguments["model"] else {}
    # Opening a model must never run code that the model names.
    if "alignment" in unsaid and plugins.file_of(str(stored.get("alignment"))):
        raise InputError(f"--model was aligned by {stored['alignment']!r}: give --alignment anew")
    given = {name: value for name, value in arguments.items() if name not in unsaid}
    return given | {name: stored[name] for name in unsaid if name in stored}


def _require_folder(model: PathLike | None) -> None:
    if model is not None and not Path(model).is_dir():
        raise InputError(f"--model: {str(Path(model))!r} is not a run's folder")


def _start(config: Any) -> None:
    """Finds a mistyped path at once, before the seconds that TensorFlow takes to import."""
    _require_folder(getattr(config, "model", None))
    if text := getattr(config, "pixel_range", None):
        PixelRange.parse(text)
    locate_all(config)
    start_tensorflow()
    if isinstance(config, JobConfig):
        from cidatf.learn.training.strategy import choose_strategy

        # Workers can be joined only before TensorFlow has run anything.
        choose_strategy()
