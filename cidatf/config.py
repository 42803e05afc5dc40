"""The frozen settings of each job, and their checks. Imports no TensorFlow."""

import dataclasses
import math
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from cidatf.errors import InputError, some

# A path with optional selectors (see docs/data.md), an array of images, a pair
# (images, labels), or a tf.data.Dataset of either.
Data = Any
PathLike = str | os.PathLike[str]

RECIPES = ("tuned", "paper")
BACKBONES = ("auto", "small", "wide", "cida_digits", "lenet5", "lenet5_projection")
METHODS = (
    "f2l",
    "bobu",
    "grcl",
    "specialist",
    "source_only",
    "supervised_specialist",
    "supervised_generalist",
)
ALIGNMENTS = ("auto", "adda", "grl", "mmd", "coral", "mutual_information")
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
AUGMENTATIONS = ("rotate", "zoom", "shear", "shift", "tone", "invert")
SMALLEST_IMAGE, LARGEST_IMAGE = 16, 128
DATA_FLAGS = ("source", "target", "shots", "test", "images", "targets", "tests")


def is_path(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)


def data_flags(config: object) -> Iterator[tuple[str, Data]]:
    """Yields each set of images in a config, with the flag that gave it."""
    for flag in DATA_FLAGS:
        if (value := getattr(config, flag, None)) is not None:
            yield from (
                (flag, data) for data in (value if flag in ("targets", "tests") else [value])
            )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def _one_of(flag: str, value: object, choices: Collection[object]) -> None:
    _require(value in choices, f"--{flag} must be one of {some(choices)}, got {value!r}")


def _at_least(flag: str, value: float | None, least: float) -> None:
    if value is not None:
        _require(least <= value < math.inf, f"--{flag} must be at least {least}, got {value}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig:
    """What every training run takes. docs/reference.md describes each field."""

    output_dir: PathLike
    source: Data = None
    model: PathLike | None = None
    data_dir: PathLike | None = None
    recipe: str = "tuned"
    seed: int = 0
    backbone: str = "auto"
    image_size: int | None = None
    channels: int | None = None
    augment: Sequence[str] = ("auto",)
    effort: float = 1.0
    learning_rate: float | None = None
    export: bool = True
    export_dir: PathLike | None = None
    overwrite: bool = False
    quiet: bool = False

    @property
    def rereads_source(self) -> bool:
        """Whether the method needs the source data even when it goes on from a model."""
        return False

    def backbone_or(self, recipes_own: str) -> str:
        return recipes_own if self.backbone == "auto" else self.backbone

    def __post_init__(self) -> None:
        _require(bool(self.output_dir), "--output_dir is required")
        _require(
            self.source is not None
            if self.rereads_source
            else (self.source is None) != (self.model is None),
            "this method needs the source images at every step: give --source"
            if self.rereads_source
            else "give either --source, to train a first model, or --model, to go on from a run",
        )
        _one_of("backbone", self.backbone, BACKBONES)
        _one_of("recipe", self.recipe, RECIPES)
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
        _require(
            self.model is None
            or (self.backbone, self.image_size, self.channels) == ("auto", None, None),
            "--backbone, --image_size and --channels go with --source: a --model keeps its own",
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class CidaConfig(RunConfig):
    """Source training, a class-incremental upgrade, or both."""

    target: Data = None
    shots: Data = None
    test: Data = None
    shared_classes: Sequence[str] = ()
    new_classes: Sequence[str] = ()
    num_shots: int = 1

    @property
    def upgrades(self) -> bool:
        return self.target is not None or self.shots is not None

    def __post_init__(self) -> None:
        super().__post_init__()
        for flag in ("shared_classes", "new_classes"):
            names = getattr(self, flag)
            _require(not isinstance(names, str), f"{flag} takes a list of names, got {names!r}")
            object.__setattr__(self, flag, tuple(dict.fromkeys(map(str, names))))
        _require(self.model is None or self.upgrades, "--model needs --target, --shots or both")
        _at_least("num_shots", self.num_shots, 1)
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
    method: str = "f2l"
    alignment: str = "auto"
    bobu_lambda: float = 0.1
    specialist_init: str = "specialist"
    memory_size: int = 5000
    memory_cap: int = 50_000

    @property
    def rereads_source(self) -> bool:
        return self.method == "grcl"

    @property
    def supervised(self) -> bool:
        return self.method.startswith("supervised")

    @property
    def chosen_alignment(self) -> str:
        recipes_own = "adda" if self.recipe == "paper" else "mutual_information"
        return recipes_own if self.alignment == "auto" else self.alignment

    def __post_init__(self) -> None:
        _one_of("method", self.method, METHODS)
        super().__post_init__()
        for flag in ("targets", "tests"):
            is_list = isinstance(getattr(self, flag), list | tuple)
            _require(is_list, f"{flag} takes a list, with one set of images for each domain")
        _require(self.model is None or bool(self.targets), "--model needs --targets")
        _one_of("alignment", self.alignment, ALIGNMENTS)
        _one_of("specialist_init", self.specialist_init, ("specialist", "generalist"))
        _at_least("bobu_lambda", self.bobu_lambda, 0)
        _at_least("memory_size", self.memory_size, 1)
        _at_least("memory_cap", self.memory_cap, 1)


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
class ExportConfig:
    model: PathLike
    export_dir: PathLike | None = None

    def __post_init__(self) -> None:
        _require(bool(self.model), "--model is required")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig:
    model: PathLike
    images: Data
    specialist: bool = False
    output: PathLike | None = None
    data_dir: PathLike | None = None
    quiet: bool = False

    def __post_init__(self) -> None:
        _require(bool(self.model), "--model is required")
        _require(self.images is not None, "--images is required")
        if self.output:
            output = Path(self.output)
            _require(not output.is_dir(), f"--output: {str(output)!r} is a folder, not a file")
            images = Path(self.data_dir or "", self.images) if is_path(self.images) else Path()
            _require(output.resolve() != images.resolve(), "--output would replace --images")
