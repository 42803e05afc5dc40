"""The frozen settings of each job, and their checks. Imports no TensorFlow."""

import dataclasses
import math
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from cidatf import limits, plugins, recipes
from cidatf.errors import InputError, some
from cidatf.options import parse_fields, parse_list

# A path with optional selectors (see docs/data.md), one image or many as arrays, PIL images
# or paths, a pair (images, labels), or a tf.data.Dataset.
Data = Any
PathLike = str | os.PathLike[str]
Options = Mapping[str, Any]
Descriptions = PathLike | Mapping[str, str | Sequence[str]]

RECIPES = ("tuned", "paper")
FROM_SCRATCH = ("small", "wide", "cida_digits", "lenet5", "lenet5_projection")
PRETRAINED = {
    "resnet18": "hf://timm/resnet18.a1_in1k",
    "resnet50": "hf://timm/resnet50.a1_in1k",
    "dinov2": "hf://facebook/dinov2-small",
    "siglip": "hf://google/siglip-base-patch16-224",
}
PRECISIONS = ("float32", "mixed_bfloat16")
SCALINGS = ("imagenet", "0..1", "-1..1", "0..255", "caffe")
POOLINGS = ("mean", "max", "first", "flatten")
RESIZES = ("bilinear", "antialiased", "nearest", "bicubic")
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
FORMATS = ("savedmodel", "keras", "litert", "onnx")
CONTRASTS = ("auto", "plain", "local")
REQUIREMENTS = ("doubtful", "ok")
CACHE_GIGABYTES = 10.0
DRIFT_FOLDER = "runs/drift"
IMAGE_SUFFIXES = (
    *("avif", "bmp", "gif", "heic", "heif", "jfif", "jpeg", "jpg"),
    *("pgm", "png", "ppm", "tif", "tiff", "webp"),
)
METHODS = (
    "f2l",
    "bobu",
    "grcl",
    "specialist",
    "source_only",
    "supervised_specialist",
    "supervised_generalist",
)
METHODS_WITH_SHOTS = ("f2l", "bobu", "specialist")
OPEN_SET_METHODS = tuple(recipes.OPEN_SET)
LINEAR_METHODS = ("nearest_mean", "ridge", "names")
ALIGNMENTS = ("auto", "adda", "grl", "mmd", "coral", "mutual_information", "class_means")
# A benchmark's scores for each command: those that it shows unasked, and the others.
SCORES = {
    "cida": (("ALL", "PRIV"), ("ALL_class_mean", "PRIV_class_mean", "source", "junk")),
    "f2l": (("APA", "AHA", "ALA", "ADiA"), ("newest",)),
}
TUNERS = ("grid", "random", "bayesian")
OBJECTIVES = ("label_free", "oracle")
# What an F2L run takes over from the F2L run that it continues, unless it is given anew.
INHERITED = (
    "recipe",
    "seed",
    "augment",
    "effort",
    "learning_rate",
    "method",
    "alignment",
    "bobu_lambda",
    "specialist_init",
    "memory_size",
    "memory_cap",
)
SET_BY_SEARCH = ("method", "bobu_lambda", "export", "export_dir")
AUGMENTATIONS = ("rotate", "zoom", "shear", "shift", "tone", "invert", "flip", "jitter")
SMALLEST_IMAGE, LARGEST_IMAGE = 16, 1024
# What only a first model can be given, and the value that leaves each unsaid.
OF_FIRST_MODEL = {
    "backbone": "auto",
    "image_size": None,
    "channels": None,
    "feature_layer": None,
    "scaling": None,
    "pooling": None,
    "contrast": "auto",
    "finetune": False,
}
DATA_FLAGS = (
    *("source", "target", "shots", "reject", "junk", "test", "source_test"),
    *("images", "targets", "tests", "labels"),
)


def is_path(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)


def is_withheld(verdict: str | None, require: str, force: bool) -> bool:
    """Whether a model with this verdict is kept from being exported."""
    return not force and (verdict == "failed" or (verdict, require) == ("doubtful", "ok"))


def data_flags(config: object) -> Iterator[tuple[str, Data]]:
    """Yields each set of images in a config, with the flag that gave it."""
    for flag in DATA_FLAGS:
        if flag == "images" and isinstance(config, DriftConfig):
            yield from ((flag, batch) for batch in config.batches)
        elif (value := getattr(config, flag, None)) is not None:
            yield from (
                (flag, data) for data in (value if flag in ("targets", "tests") else [value])
            )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def _one_of(flag: str, value: object, choices: Collection[object]) -> None:
    _require(value in choices, f"--{flag} must be one of {some(choices)}, got {value!r}")


def _one_of_or_own(flag: str, value: str, choices: Collection[str]) -> None:
    if file := plugins.file_of(value):
        _require(file.is_file(), f"--{flag}: {str(file)!r} does not exist")
    else:
        wanted = f"one of {some(choices)}, or FILE.py:FUNCTION"
        _require(value in choices, f"--{flag} must be {wanted}, got {value!r}")


def _as_names(config: object, flag: str) -> None:
    names = getattr(config, flag)
    object.__setattr__(config, flag, tuple(dict.fromkeys(map(str, names))))


def _at_least(flag: str, value: float | None, least: float) -> None:
    if value is not None:
        _require(least <= value < math.inf, f"--{flag} must be at least {least}, got {value}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadingConfig:
    """What every job that reads images takes. docs/reference.md describes each field."""

    data_dir: PathLike | None = None
    data_hint: str | None = None
    cache_dir: PathLike | None = None
    cache_limit: float = CACHE_GIGABYTES
    aliases: Sequence[str] = ()
    label_column: str | None = None
    pixel_range: str | None = None
    skip_bad_images: bool = False
    quiet: bool = False

    @property
    def renames(self) -> dict[str, str]:
        pairs = (alias.partition("=") for alias in self.aliases)
        return {other.strip(): name.strip() for other, _, name in pairs}

    def __post_init__(self) -> None:
        parse_fields(self)
        _at_least("cache_limit", self.cache_limit, 0)
        renames = self.renames
        _require(
            len(renames) == len(self.aliases) and all([*renames, *renames.values()]),
            "--aliases takes a list of OTHER=NAME pairs, with each OTHER once",
        )
        chained = sorted(set(renames) & set(renames.values()))
        _require(not chained, f"--aliases: {some(chained)} cannot be on both sides")


@dataclasses.dataclass(frozen=True, kw_only=True)
class JobConfig:
    """What every job that leaves a model takes. Some have flags for the settings below these."""

    output_dir: PathLike
    export: bool = True
    export_dir: PathLike | None = None
    overwrite: bool = False
    force: bool = False
    require: str = "doubtful"
    quiet: bool = False

    recipe, seed, effort, precision, report = "tuned", 0, 1.0, "float32", False
    learning_rate = cast(float | None, None)
    augment, callbacks = cast(Sequence[str], ("auto",)), cast(Sequence[Any], ())

    def withholds(self, verdict: str | None) -> bool:
        return is_withheld(verdict, self.require, self.force)

    def check_job(self) -> None:
        _require(bool(self.output_dir), "--output_dir is required")
        _one_of("require", self.require, REQUIREMENTS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig(JobConfig, ReadingConfig):
    """What every training run takes."""

    source: Data = None
    model: PathLike | None = None
    recipe: str = "tuned"
    seed: int = 0
    backbone: str = "auto"
    image_size: int | None = None
    channels: int | None = None
    feature_layer: str | None = None
    scaling: str | None = None
    pooling: str | None = None
    contrast: str = "auto"
    finetune: bool = False
    all_images: bool = False
    augment: Sequence[str] = ("auto",)
    effort: float = 1.0
    learning_rate: float | None = None
    precision: str = "float32"
    shared_classes: Sequence[str] = ()
    report: bool = True
    callbacks: Sequence[Any] = ()

    @property
    def rereads_source(self) -> bool:
        """Whether the method needs the source data even when it goes on from a model."""
        return False

    @property
    def extra_labels(self) -> str | None:
        """The word that marks every output of a method that trains on the target's labels."""
        return None

    @property
    def starts_from_names(self) -> bool:
        return False

    def __post_init__(self) -> None:
        super().__post_init__()
        _as_names(self, "shared_classes")
        _as_names(self, "augment")
        _require(
            isinstance(self.callbacks, list | tuple)
            and all(hasattr(each, "on_epoch_end") for each in self.callbacks),
            "callbacks takes a list of Keras callbacks",
        )
        self.check_job()
        _require(
            self.source is not None
            if self.rereads_source
            else (self.source is None) != (self.model is None) or self.starts_from_names,
            "this method needs the source images at every step: give --source"
            if self.rereads_source
            else "give either --source, to train a first model, or --model, to go on from a run",
        )
        _require(
            not self.backbone.lower().endswith(".keras") or Path(self.backbone).is_file(),
            f"--backbone: {self.backbone!r} does not exist",
        )
        if self.scaling is not None:
            _one_of("scaling", self.scaling, SCALINGS)
        if self.pooling is not None:
            _one_of("pooling", self.pooling, POOLINGS)
        _one_of("contrast", self.contrast, CONTRASTS)
        _one_of("recipe", self.recipe, RECIPES)
        _one_of("precision", self.precision, PRECISIONS)
        _at_least("seed", self.seed, 0)
        _at_least("effort", self.effort, 0.001)
        _at_least("learning_rate", self.learning_rate, 1e-9)
        if list(self.augment) not in (["auto"], ["none"]):
            for name in self.augment:
                _one_of("augment", name, AUGMENTATIONS)
        if self.channels is not None:
            _one_of("channels", self.channels, (1, 3))
        _require(
            self.image_size is None or SMALLEST_IMAGE <= self.image_size <= LARGEST_IMAGE,
            f"--image_size must be {SMALLEST_IMAGE} to {LARGEST_IMAGE}, got {self.image_size}",
        )
        for flag, unsaid in OF_FIRST_MODEL.items():
            _require(
                self.model is None or getattr(self, flag) == unsaid,
                f"--{flag} goes with --source: a --model keeps its own",
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class CidaConfig(RunConfig):
    """Source training, a class-incremental upgrade, or both."""

    target: Data = None
    shots: Data = None
    descriptions: Descriptions | None = None
    reject: Data = None
    junk: Data = None
    test: Data = None
    new_classes: Sequence[str] = ()
    num_shots: int = 1
    source_test: Data = None
    method: str = "cida"
    without: Sequence[str] = ()
    confident_share: float | None = None
    oracle_share: float | None = None
    threshold: float | None = None
    give_source: bool = False

    @property
    def rereads_source(self) -> bool:
        joint = self.method in OPEN_SET_METHODS and self.method != "shot"
        return joint or self.give_source or "proxies" in self.without

    @property
    def labeled_share(self) -> float:
        """Of the images that a baseline flags as unknown. The protocol's is 5%."""
        if self.method not in OPEN_SET_METHODS:
            return 0.0
        usual = recipes.OpenSetRecipe.oracle_share
        return usual if self.oracle_share is None else self.oracle_share

    @property
    def extra_labels(self) -> str | None:
        return "oracle" if self.labeled_share else None

    @property
    def of_source_training(self) -> list[str]:
        """The ingredients left out that change the source model.

        No baseline has CIDA's foresight, and only SHOT's authors smooth their labels.
        """
        if self.method in OPEN_SET_METHODS and self.recipe == "paper":
            return ["negatives", "L_s1"]
        if self.method in OPEN_SET_METHODS and self.method != "shot":
            return ["smoothing"]
        changes = {name: recipes.changes_of(name) for name in self.without}
        return [name for name in changes if any(p.startswith("source.") for p in changes[name])]

    def check_ingredients(self, *networks: str) -> None:
        """An ablation that changed nothing would pass for a result."""
        kinds = ["paper"] if self.recipe == "paper" else ["tuned", *networks]
        for name in self.without:
            _one_of("without", name, [each for kind in kinds for each in recipes.ABLATIONS[kind]])

    @property
    def upgrades(self) -> bool:
        given = self.target, self.shots, self.descriptions, self.reject
        return any(data is not None for data in given)

    @property
    def starts_from_names(self) -> bool:
        return self.source is None and self.model is None and self.descriptions is not None

    def __post_init__(self) -> None:
        super().__post_init__()
        _as_names(self, "new_classes")
        _as_names(self, "without")
        _one_of_or_own("method", self.method, ("cida", *OPEN_SET_METHODS, *LINEAR_METHODS))
        self.check_ingredients("from scratch", "backbone", "text")
        for flag, methods in {
            "without": ["cida"],
            "confident_share": ["cida"],
            "reject": ["cida"],
            "oracle_share": OPEN_SET_METHODS,
            "threshold": ["dann", "uan"],
        }.items():
            value = getattr(self, flag)
            unsaid = value is None or (flag == "without" and not value)
            _require(unsaid or self.method in methods, f"--{flag} is for --method={some(methods)}")
        _require(
            not self.give_source or bool(plugins.file_of(self.method)),
            "--give_source is for a --method of your own",
        )
        _require(self.method == "cida" or self.target is not None, "--method needs a --target")
        for flag, least in (("confident_share", 0.01), ("oracle_share", 0), ("threshold", -1)):
            value = getattr(self, flag)
            _require(value is None or least <= value <= 1, f"--{flag} must be {least} to 1")
        _require(
            self.model is None or self.upgrades,
            "--model needs --target, --shots, --descriptions or --reject",
        )
        _require(self.method != "ridge" or self.shots is not None, "--method=ridge needs --shots")
        _require(self.junk is None or self.target is not None, "--junk needs a --target")
        _require(self.reject is None or self.recipe == "tuned", "--reject is for --recipe=tuned")
        _at_least("num_shots", self.num_shots, 0 if self.new_classes else 1)
        _require(
            not self.starts_from_names or self.target is not None,
            "--descriptions needs a --target, to make a first model with no --source",
        )
        _require(
            not self.new_classes or (self.target is not None and self.shots is None),
            "--new_classes draws its shots from a labeled --target: give that, and no --shots",
        )
        both = sorted(set(self.shared_classes) & set(self.new_classes))
        _require(not both, f"{some(both)} cannot be in --shared_classes and --new_classes")


@dataclasses.dataclass(frozen=True, kw_only=True)
class FollowConfig(RunConfig):
    """A sequence of unlabeled domains."""

    targets: Sequence[Data] = ()
    tests: Sequence[Data] = ()
    shots: Data = None
    method: str = "f2l"
    alignment: str = "auto"
    bobu_lambda: float = 0.1
    specialist_init: str = "specialist"
    memory_size: int = recipes.MEMORY_SIZE
    memory_cap: int = recipes.MEMORY_CAP

    @property
    def rereads_source(self) -> bool:
        return self.method == "grcl"

    @property
    def extra_labels(self) -> str | None:
        return "supervised" if self.method.startswith("supervised") else None

    @property
    def holds_out_memory(self) -> bool:
        return False

    def chosen_alignment(self, pretrained: bool) -> str:
        _require(
            pretrained or self.alignment != "class_means",
            "--alignment=class_means needs a pretrained backbone",
        )
        if self.alignment != "auto":
            return self.alignment
        tuned = "class_means" if pretrained else "mutual_information"
        return "adda" if self.recipe == "paper" else tuned

    def __post_init__(self) -> None:
        _one_of("method", self.method, METHODS)
        super().__post_init__()
        for flag in ("targets", "tests"):
            is_list = isinstance(getattr(self, flag), list | tuple)
            _require(is_list, f"{flag} takes a list, with one set of images for each domain")
        _require(self.model is None or bool(self.targets), "--model needs --targets")
        _require(
            self.shots is None or (bool(self.targets) and self.method in METHODS_WITH_SHOTS),
            f"--shots needs --targets, and a --method of {some(METHODS_WITH_SHOTS)}",
        )
        _one_of_or_own("alignment", self.alignment, ALIGNMENTS)
        _one_of("specialist_init", self.specialist_init, ("specialist", "generalist"))
        _at_least("bobu_lambda", self.bobu_lambda, 0)
        _at_least("memory_size", self.memory_size, 1)
        _at_least("memory_cap", self.memory_cap, 1)


class TrialConfig(FollowConfig):
    """One run of a search, which needs rows of the memory that were never replayed."""

    @property
    def holds_out_memory(self) -> bool:
        return True


@dataclasses.dataclass(frozen=True, kw_only=True)
class TuneConfig(FollowConfig):
    """A search for Bobu's λ."""

    method: str = "bobu"
    export: bool = False
    tuner: str = "grid"
    objective: str = "label_free"
    trials: int = 5
    lambda_min: float = 0.001
    lambda_max: float = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _one_of("method", self.method, ["bobu"])
        _require(bool(self.targets), "--targets is required")
        _one_of("tuner", self.tuner, TUNERS)
        _one_of("objective", self.objective, OBJECTIVES)
        _at_least("trials", self.trials, 2)
        _require(
            0 < self.lambda_min < self.lambda_max < math.inf,
            "--lambda_min must be above 0 and below --lambda_max",
        )
        _require(
            self.objective != "oracle" or len(self.tests) > len(self.targets),
            "--objective=oracle needs --tests for every domain, the source first",
        )
        _require(self.memory_size >= 10, "--memory_size must be at least 10, to hold a tenth out")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AdoptConfig(JobConfig, ReadingConfig):
    """A first model from a user's classifier, or from any model's predictions."""

    classifier: PathLike | None = None
    predictions: Any = None
    class_names: Sequence[str] = ()
    images: Data = None
    scaling: str | None = None
    resize: str | None = None
    feature_layer: str | None = None
    image_size: int | None = None
    finetune: bool | None = None
    backbone: str = "auto"
    channels: int | None = None
    contrast: str = "auto"
    all_images: bool = False
    effort: float = 1.0
    seed: int = 0
    report: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_job()
        is_keras = self.classifier is not None
        _require(
            is_keras != (self.predictions is not None),
            "give either --classifier, for a Keras model, or --predictions, for any other",
        )
        _require(is_keras or self.images is not None, "--predictions needs its --images")
        _require(is_keras or self.resize is None, "--resize goes with --classifier")
        for flag in ("backbone", "channels", "contrast") if is_keras else ():
            is_unsaid = getattr(self, flag) == OF_FIRST_MODEL[flag]
            _require(is_unsaid, f"--{flag} goes with --predictions: a --classifier has its own")
        if str(self.classifier).lower().endswith(KERAS_SUFFIXES):
            file = str(self.classifier)
            _require(Path(file).is_file(), f"--classifier: {file!r} does not exist")
        if is_path(self.predictions):
            file = str(Path(self.data_dir or "", self.predictions).expanduser())
            _require(Path(file).is_file(), f"--predictions: {file!r} does not exist")
        for flag, choices in (("scaling", SCALINGS), ("resize", RESIZES)):
            if getattr(self, flag) is not None:
                _one_of(flag, getattr(self, flag), choices)
        _at_least("seed", self.seed, 0)
        _at_least("effort", self.effort, 0.001)


@dataclasses.dataclass(frozen=True, kw_only=True)
class EditConfig(JobConfig):
    model: PathLike
    rename: Sequence[str] = ()
    retire: Sequence[str] = ()

    def __post_init__(self) -> None:
        parse_fields(self)
        self.check_job()
        _as_names(self, "rename")
        _as_names(self, "retire")
        _require(bool(self.model), "--model is required")
        _require(bool(self.rename or self.retire), "give --rename, --retire or both")


@dataclasses.dataclass(frozen=True, kw_only=True)
class InspectConfig:
    model: PathLike
    json: bool = False
    quiet: bool = False

    def __post_init__(self) -> None:
        parse_fields(self)
        _require(bool(self.model), "--model is required")
        _require(Path(self.model).exists(), f"--model: {str(self.model)!r} does not exist")


@dataclasses.dataclass(frozen=True, kw_only=True)
class BenchmarkConfig:
    """Tasks × methods × seeds. A task is options, or a list of them for upgrades in a row."""

    output_dir: PathLike
    tasks: Mapping[str, Options | Sequence[Options]]
    methods: Mapping[str, Options]
    common: Options = dataclasses.field(default_factory=dict)
    published: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    name: str = "results"
    command: str = "cida"
    seeds: Sequence[int] = (0, 1, 2)
    source_seed: int | None = None
    scores: Sequence[str] = ()
    only: Sequence[str] = ()
    overwrite: bool = False
    page: PathLike | None = None
    data_dir: PathLike | None = None
    cache_dir: PathLike | None = None
    quiet: bool = False

    def __post_init__(self) -> None:
        parse_fields(self)
        _require(bool(self.output_dir), "--output_dir is required")
        _require(not Path(self.output_dir).is_file(), "--output_dir is a file, not a folder")
        _require(bool(self.tasks and self.methods), "give a --task and a --method, or more")
        _require(bool(re.fullmatch(r"\w[\w.-]*", self.name)), "--name takes letters, digits, _.-")
        _one_of("command", self.command, SCORES)
        for flag in ("seeds", "scores", "only"):
            _as_names(self, flag)
        seeds = [str(seed).strip() for seed in self.seeds]
        _require(bool(seeds) and all(map(str.isdecimal, seeds)), "--seeds takes whole numbers")
        object.__setattr__(self, "seeds", tuple(dict.fromkeys(map(int, seeds))))
        _at_least("source_seed", self.source_seed, 0)
        usual, others = SCORES[self.command]
        object.__setattr__(self, "scores", self.scores or usual)
        for score in self.scores:
            _one_of("scores", score, usual + others)
        for name in self.only:
            _one_of("only", name, [*self.tasks, *self.methods])
        for name in self.published:
            _one_of("published", name, self.methods)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig:
    model: PathLike
    export_dir: PathLike | None = None
    force: bool = False
    format: str = FORMATS[0]

    def __post_init__(self) -> None:
        parse_fields(self)
        _require(bool(self.model), "--model is required")
        object.__setattr__(self, "format", self.format.lower().replace("tflite", "litert"))
        _one_of("format", self.format, FORMATS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig(ReadingConfig):
    model: PathLike
    images: Data
    specialist: bool = False
    top_k: int = 1
    output: PathLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(bool(self.model), "--model is required")
        _require(self.images is not None, "--images is required")
        _at_least("top_k", self.top_k, 1)
        _check_output(self.output, self.data_dir, "images", self.images)


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateConfig(ReadingConfig):
    model: PathLike
    test: Data
    against: PathLike | None = None
    output: PathLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(bool(self.model), "--model is required")
        _require(self.test is not None, "--test is required")
        _check_output(self.output, self.data_dir, "test", self.test)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiscoverConfig(ReadingConfig):
    model: PathLike
    images: Data
    output_dir: PathLike
    groups: int | None = None
    descriptions: Descriptions | None = None
    overwrite: bool = False
    seed: int = 0
    effort: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_survey(self)
        _at_least("groups", self.groups, 1)
        _at_least("seed", self.seed, 0)
        _at_least("effort", self.effort, 0.001)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReviewConfig(ReadingConfig):
    model: PathLike
    images: Data
    output_dir: PathLike
    budget: int | None = None
    labels: Data = None
    audit: bool = False
    against: PathLike | None = None
    overwrite: bool = False
    seed: int = 0
    effort: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_survey(self)
        _at_least("budget", self.budget, recipes.REVIEW.fewest_audited if self.audit else 1)
        limits.require_within("--budget", self.budget or 0, limits.MOST_REVIEWED, "images")
        _require(self.audit or self.against is None, "--against goes with --audit")
        _require(
            not self.audit or self.labels is None,
            "--audit takes no --labels: images that were picked before would bias it",
        )
        _at_least("seed", self.seed, 0)
        _at_least("effort", self.effort, 0.001)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DriftConfig(ReadingConfig):
    model: PathLike
    images: Data
    output_dir: PathLike = DRIFT_FOLDER

    @property
    def batches(self) -> list[Data]:
        """A list of image files is one batch, and a list of folders or of arrays is several."""
        images = self.images
        if isinstance(images, str) and not os.path.exists(Path(self.data_dir or "", images)):  # noqa: PTH110
            return parse_list(images) or [images]
        is_several = isinstance(images, list) and images and all(map(self._is_batch, images))
        return images if is_several else [images]

    def _is_batch(self, item: Data) -> bool:
        if is_path(item):
            return Path(item).suffix[1:].lower() not in IMAGE_SUFFIXES
        return isinstance(item, list | tuple) or getattr(item, "ndim", 0) == 4

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_survey(self)
        limits.require_within("--images", len(self.batches), limits.MOST_BATCHES, "batches")


def _require_survey(config: DiscoverConfig | ReviewConfig | DriftConfig) -> None:
    for flag in ("model", "output_dir"):
        _require(bool(getattr(config, flag)), f"--{flag} is required")
    _require(config.images is not None, "--images is required")
    _require(not Path(config.output_dir).is_file(), "--output_dir is a file, not a folder")


def _check_output(
    output: PathLike | None, data_dir: PathLike | None, flag: str, data: Data
) -> None:
    if output:
        _require(not Path(output).is_dir(), f"--output: {str(output)!r} is a folder, not a file")
        in_model = Path(output).resolve().with_name("weights.npz").is_file()
        _require(not in_model, "--output lies in a model's folder")
        read = Path(data_dir or "", data) if is_path(data) else Path()
        _require(Path(output).resolve() != read.resolve(), f"--output would replace --{flag}")
