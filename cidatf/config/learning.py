"""The options of the commands that make a candidate."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from cidatf import plugins, recipes
from cidatf.config.options import one_of, option, require, required
from cidatf.config.shared import (
    EXAMPLES,
    NETWORK,
    OUTPUTS,
    RESEARCH,
    TRAINING,
    EffortConfig,
    ExamplesConfig,
    ModelConfig,
    PromiseConfig,
    ShippingConfig,
    sets_in,
)
from cidatf.config.values import (
    ALIGNMENTS,
    AUGMENTATIONS,
    CROP,
    FROM_SCRATCH,
    KERAS_SUFFIXES,
    LARGEST_IMAGE,
    LINEAR_METHODS,
    METHODS,
    METHODS_WITH_SHOTS,
    OF_FIRST_MODEL,
    OPAQUE_SUFFIXES,
    OPEN_SET_METHODS,
    POOLINGS,
    PRETRAINED,
    RESIZES,
    SCALINGS,
    SMALLEST_IMAGE,
    Data,
    Descriptions,
    PathLike,
    is_path,
)
from cidatf.errors import InputError, some


def _one_of_or_own(flag: str, value: str, choices: Collection[str]) -> None:
    if file := plugins.file_of(value):
        require(file.is_file(), f"--{flag}: {str(file)!r} does not exist")
    else:
        wanted = f"one of {some(choices)}, or FILE.py:FUNCTION"
        require(value in choices, f"--{flag} must be {wanted}, got {value!r}")


_TEST_HELP = (
    "Labeled images that are never trained on. They give the scores, serve the gate, and set any "
    "operating point. Half of them join the exam."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class JobConfig(ShippingConfig, ExamplesConfig):
    """What every command that leaves a model takes."""

    output_dir: PathLike = required("The run's folder, for the model, the metrics and the report.")
    export: bool = option(True, "Put the model in service, if it passes.", OUTPUTS)
    overwrite: bool = option(False, "Replace the run in --output_dir.", OUTPUTS)
    require: str = option(
        "doubtful",
        "The least verdict that enters an empty serving folder.",
        OUTPUTS,
        choices=("doubtful", "ok"),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class FirstModelConfig(JobConfig, EffortConfig):
    """What every command that can make a first model takes."""

    backbone: str = option(
        "auto",
        f"{', '.join([*PRETRAINED, *FROM_SCRATCH])}, a keras-hub preset or a .keras file.",
        NETWORK,
    )
    feature_layer: str | None = option(
        None, "The network's layer that describes an image. Default: it is found.", NETWORK
    )
    scaling: str | None = option(
        None, "The pixel values that the network expects.", NETWORK, choices=SCALINGS
    )
    image_size: int | None = option(
        None,
        "The side that images are resized to. Default: the network's, or the source's.",
        NETWORK,
        least=SMALLEST_IMAGE,
        most=LARGEST_IMAGE,
    )
    channels: int | None = option(
        None, "Grey or colour. Default: as the source.", NETWORK, choices=(1, 3)
    )
    contrast: str = option(
        "auto",
        "'local' makes small images alike in any light.",
        NETWORK,
        choices=("auto", "plain", "local"),
    )
    all_images: bool = option(
        False, "Show a frozen backbone all of a large domain, and not a sample.", TRAINING
    )
    report: bool = option(True, "Write report.html.", OUTPUTS)
    explain: bool = option(False, "Lay heat maps over the report's images.", OUTPUTS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig(FirstModelConfig):
    """What every training run takes."""

    source: Data = option(None, "Labeled images to train a first model on.")
    model: PathLike | None = option(
        None, "A run to go on from, or a serving folder for the model in service. It is only read."
    )
    finetune: bool = option(
        False, "Train the pretrained backbone too. Slow without a GPU.", NETWORK
    )
    pooling: str | None = option(
        None, "How the backbone's output becomes one vector.", NETWORK, choices=POOLINGS
    )
    augment: Sequence[str] = option(
        ("auto",), f"'auto', 'none', or some of {','.join(AUGMENTATIONS)}.", TRAINING, distinct=True
    )
    learning_rate: float | None = option(
        None, "Replaces the recipe's learning rates.", TRAINING, least=1e-9
    )
    precision: str = option(
        "float32", "Mixed is for recent GPUs.", TRAINING, choices=("float32", "mixed_bfloat16")
    )
    callbacks: Sequence[Any] = option(
        (), "Keras callbacks, to which each stage of training is one `fit`.", is_flag=False
    )
    recipe: str = option(
        "tuned", "'paper' is the method as published.", RESEARCH, choices=("tuned", "paper")
    )
    shared_classes: Sequence[str] = option(
        (), "The known classes to keep in labeled data.", RESEARCH, distinct=True
    )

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

    @property
    def uses_default_learner(self) -> bool:
        return False

    @property
    def uses_store(self) -> bool:
        """The papers' recipes and the baselines keep to their own memories."""
        return self.uses_default_learner

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            isinstance(self.callbacks, list | tuple)
            and all(hasattr(each, "on_epoch_end") for each in self.callbacks),
            "callbacks takes a list of Keras callbacks",
        )
        require(
            self.source is not None
            if self.rereads_source
            else (self.source is None) != (self.model is None) or self.starts_from_names,
            "this method needs the source images at every step: give --source"
            if self.rereads_source
            else "give either --source, to train a first model, or --model, to go on from a run",
        )
        require(
            not self.backbone.lower().endswith(".keras") or Path(self.backbone).is_file(),
            f"--backbone: {self.backbone!r} does not exist",
        )
        if list(self.augment) not in (["auto"], ["none"]):
            for name in self.augment:
                one_of("augment", name, AUGMENTATIONS)
        for flag, unsaid in OF_FIRST_MODEL.items():
            require(
                self.model is None or getattr(self, flag) == unsaid,
                f"--{flag} goes with --source: a --model keeps its own",
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class CidaConfig(RunConfig):
    """Source training, a class-incremental upgrade, or both."""

    target: Data = option(None, "Unlabeled images of the new domain. Commas divide several.")
    shots: Data = option(
        None,
        "One labeled image or more of each new class; known classes may have some. Commas "
        "divide several.",
    )
    descriptions: Descriptions | None = option(
        None, "A file of label,description rows. A class in it needs no shot."
    )
    test: Data = option(None, _TEST_HELP)
    source_test: Data = option(None, "Labeled images of an earlier domain, to score what is kept.")
    reject: Data = option(None, "Examples of images that belong to no class.", TRAINING)
    new_classes: Sequence[str] = option(
        (),
        "Classes of --shots that are new, though spelt much like others. With no --shots: the "
        "classes whose shots are drawn from a labeled --target.",
        TRAINING,
        distinct=True,
    )
    num_shots: int = option(
        1, "Shots to draw of each new class; 0 for names alone.", RESEARCH, least=0
    )
    junk: Data = option(
        None, "Images of no class to hide in --target, and to score as such.", RESEARCH
    )
    method: str = option(
        "cida",
        f"cida, {', '.join(OPEN_SET_METHODS + LINEAR_METHODS)} or FILE.py:FUNCTION.",
        RESEARCH,
    )
    without: Sequence[str] = option(
        (), "Ablations: the ingredients to leave out; see docs/cida.md.", RESEARCH, distinct=True
    )
    confident_share: float | None = option(
        None,
        "Of each class's pseudo-labels. Default: 0.9; for 'paper', 0.2.",
        RESEARCH,
        least=0.01,
        most=1,
    )
    oracle_share: float | None = option(
        None,
        "Baselines: the unknown images that get true labels. Default: 0.05.",
        RESEARCH,
        least=0,
        most=1,
    )
    threshold: float | None = option(
        None, "For dann and uan: an image that scores less is unknown.", RESEARCH, least=-1, most=1
    )
    give_source: bool = option(
        False, "Hand the source's images to a --method of your own.", RESEARCH
    )

    @property
    def rereads_source(self) -> bool:
        joint = self.method in OPEN_SET_METHODS and self.method != "shot"
        return joint or self.give_source or "proxies" in self.without

    @property
    def uses_default_learner(self) -> bool:
        return (self.method, self.recipe) == ("cida", "tuned")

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

        No baseline has CIDA's foresight, and only SHOT's authors smooth their labels. A backbone
        that is named is used as theirs is.
        """
        if self.method in OPEN_SET_METHODS and self.recipe == "paper":
            return ["negatives", "L_s1"]
        if self.method in OPEN_SET_METHODS:
            is_named = self.backbone not in ("auto", *FROM_SCRATCH)
            of_network = ["depths", "least_squares"] if is_named else ["invariances"]
            return of_network + ["smoothing"] * (self.method != "shot")
        changes = {name: recipes.changes_of(name) for name in self.without}
        return [name for name in changes if any(p.startswith("source.") for p in changes[name])]

    def check_ingredients(self, *networks: str) -> None:
        """An ablation that changed nothing would pass for a result."""
        kinds = ["paper"] if self.recipe == "paper" else ["tuned", *networks]
        for name in self.without:
            one_of("without", name, [each for kind in kinds for each in recipes.ABLATIONS[kind]])

    @property
    def drawn_classes(self) -> Sequence[str]:
        """Those whose shots a benchmark draws from a labeled target."""
        return self.new_classes if self.shots is None else ()

    @property
    def upgrades(self) -> bool:
        given = self.target, self.shots, self.descriptions, self.reject
        return any(data is not None for data in given)

    @property
    def starts_from_names(self) -> bool:
        return self.source is None and self.model is None and self.descriptions is not None

    def __post_init__(self) -> None:
        super().__post_init__()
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
            require(unsaid or self.method in methods, f"--{flag} is for --method={some(methods)}")
        require(
            not self.give_source or bool(plugins.file_of(self.method)),
            "--give_source is for a --method of your own",
        )
        require(self.method == "cida" or self.target is not None, "--method needs a --target")
        require(
            self.model is None or self.upgrades,
            "--model needs --target, --shots, --descriptions or --reject",
        )
        require(self.junk is None or self.target is not None, "--junk needs a --target")
        require(self.reject is None or self.recipe == "tuned", "--reject is for --recipe=tuned")
        require(bool(self.num_shots or self.drawn_classes), "--num_shots must be at least 1, got 0")
        require(
            not self.starts_from_names or self.target is not None,
            "--descriptions needs a --target, to make a first model with no --source",
        )
        require(
            not self.drawn_classes or self.target is not None,
            "--new_classes needs --shots of them, or a labeled --target to draw those from",
        )
        both = sorted(set(self.shared_classes) & set(self.new_classes))
        require(not both, f"{some(both)} cannot be in --shared_classes and --new_classes")


@dataclasses.dataclass(frozen=True, kw_only=True)
class FollowConfig(RunConfig):
    """A sequence of unlabeled domains."""

    targets: Sequence[Data] = option((), "The unlabeled domains, in order.")
    tests: Sequence[Data] = option(
        (), "Labeled images of each domain, the source first. They serve as --test does."
    )
    shots: Data = option(
        None, "Labels for some images of --targets, such as a sheet of `cidatf review`."
    )
    memory_size: int | None = option(
        None,
        f"Images to keep of each domain. Default: {recipes.STORE.most_a_domain}; for the paper's "
        f"methods, {recipes.MEMORY_SIZE}.",
        EXAMPLES,
        least=1,
    )
    memory_cap: int | None = option(
        None,
        f"Images to keep of all domains together. Default: {recipes.STORE.most_in_all}; for the "
        f"paper's methods, {recipes.MEMORY_CAP}.",
        EXAMPLES,
        least=1,
    )
    method: str = option(
        "f2l", "F2L, or a method that it is compared with.", RESEARCH, choices=METHODS
    )
    alignment: str = option(
        "auto", f"One of {', '.join(ALIGNMENTS)}, or FILE.py:FUNCTION.", RESEARCH
    )
    bobu_lambda: float = option(
        0.1, "The weight of the replay loss in --method=bobu.", RESEARCH, least=0
    )
    specialist_init: str = option(
        "specialist",
        "Which of the last two models a specialist starts as.",
        RESEARCH,
        choices=("specialist", "generalist"),
    )

    @property
    def rereads_source(self) -> bool:
        return self.method == "grcl"

    @property
    def extra_labels(self) -> str | None:
        return "supervised" if self.method.startswith("supervised") else None

    @property
    def uses_default_learner(self) -> bool:
        return (self.method, self.recipe, self.alignment) == ("f2l", "tuned", "auto")

    @property
    def store_bounds(self) -> dict[str, int]:
        bounds = {"memory_size": self.memory_size, "memory_cap": self.memory_cap}
        return {name: bound for name, bound in bounds.items() if bound}

    @property
    def holds_out_memory(self) -> bool:
        return False

    def chosen_alignment(self, pretrained: bool) -> str:
        require(
            pretrained or self.alignment != "class_means",
            "--alignment=class_means needs a pretrained backbone",
        )
        if self.alignment != "auto":
            return self.alignment
        tuned = "class_means" if pretrained else "mutual_information"
        return "adda" if self.recipe == "paper" else tuned

    def __post_init__(self) -> None:
        super().__post_init__()
        for flag in ("targets", "tests"):
            is_list = isinstance(getattr(self, flag), list | tuple)
            require(is_list, f"{flag} takes a list, with one set of images for each domain")
        require(self.model is None or bool(self.targets), "--model needs --targets")
        require(
            self.shots is None or (bool(self.targets) and self.method in METHODS_WITH_SHOTS),
            f"--shots needs --targets, and a --method of {some(METHODS_WITH_SHOTS)}",
        )
        _one_of_or_own("alignment", self.alignment, ALIGNMENTS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AdoptConfig(FirstModelConfig):
    """A first model from a user's classifier, or from any model's predictions."""

    classifier: PathLike | None = option(
        None, "A .keras, .h5, .onnx or .tflite file, a SavedModel, or a keras-hub preset."
    )
    predictions: Any = option(
        None,
        "In place of --classifier, any model's answers for --images. The file has the columns "
        "path and label, or a column for each class.",
    )
    class_names: Sequence[str] = option(
        (), "In the order of the outputs, or a file that lists them."
    )
    images: Data = option(None, "Unlabeled images of the kind that the classifier handles well.")
    resize: str | None = option(
        None,
        "How the classifier's images were resized. 'crop' takes their middle.",
        choices=(*RESIZES, CROP, *(f"{CROP}_{method}" for method in RESIZES)),
    )
    finetune: bool | None = option(
        None, "Let upgrades train its layers. Default: only for small images.", NETWORK
    )

    @property
    def by_answers(self) -> bool:
        """Whether a new model learns the classifier's answers, and keeps none of its layers."""
        if self.classifier is None:
            return True
        place = Path(self.classifier)
        return place.suffix.lower() in OPAQUE_SUFFIXES or (place / "saved_model.pb").is_file()

    def __post_init__(self) -> None:
        super().__post_init__()
        versions = Path(self.classifier).glob("*/saved_model.pb") if self.classifier else iter(())
        if version := next(versions, None):
            raise InputError(f"--classifier: name one version, as {str(version.parent)!r}")
        is_keras, is_table = not self.by_answers, self.classifier is None
        require(
            is_table == (self.predictions is not None),
            "give either --classifier, for a model's file, or --predictions, for its answers",
        )
        require(
            is_keras or self.images is not None,
            "--predictions needs its --images"
            if is_table
            else "this --classifier can only be asked: give --images",
        )
        require(not is_table or self.resize is None, "--resize goes with --classifier")
        for flag in ("backbone", "channels", "contrast") if is_keras else ():
            is_unsaid = getattr(self, flag) == OF_FIRST_MODEL[flag]
            require(is_unsaid, f"--{flag} goes with --predictions: a --classifier has its own")
        if str(self.classifier).lower().endswith((*KERAS_SUFFIXES, *OPAQUE_SUFFIXES)):
            file = str(self.classifier)
            require(Path(file).is_file(), f"--classifier: {file!r} does not exist")
        if is_path(self.predictions):
            file = str(Path(self.data_dir or "", self.predictions).expanduser())
            require(Path(file).is_file(), f"--predictions: {file!r} does not exist")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EditConfig(JobConfig, PromiseConfig, ModelConfig):
    output_dir: PathLike = option(None, "The new run's folder, if the model changes.")
    rename: Sequence[str] = option(
        (), "OLD=NEW pairs. Classes that end up with one name are merged.", distinct=True
    )
    retire: Sequence[str] = option(
        (), "The classes that the model is no longer to give.", distinct=True
    )
    test: Data = option(None, "Labeled images that it never learnt, to set an operating point on.")
    retire_domain: Sequence[str] = option(
        (), "Domains that later runs are neither to rehearse nor to check.", distinct=True
    )
    delete_domain: Sequence[str] = option(
        (), "Domains whose stored examples are to be deleted for good.", distinct=True
    )
    delete_class: Sequence[str] = option(
        (), "Classes whose stored examples are to be deleted for good.", distinct=True
    )
    withdraw: Sequence[str] = option(
        (), "Sheets or folders whose labels are to be taken back.", distinct=True
    )

    @property
    def changes_model(self) -> bool:
        return bool(self.rename or self.retire) or self.test is not None

    @property
    def changes_store(self) -> bool:
        return bool(self.retire_domain or self.delete_domain or self.delete_class or self.withdraw)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            not self.asks_for_point or self.test is not None, "an operating point needs a --test"
        )
        require(
            self.changes_model or self.changes_store,
            "give --rename, --retire or both, a --test to set an operating point on, or one of "
            "--retire_domain, --delete_domain, --delete_class and --withdraw",
        )
        require(bool(self.output_dir) or not self.changes_model, "--output_dir is required")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillConfig(JobConfig, EffortConfig, ModelConfig):
    """A small model that answers in a large one's place."""

    images: Data = required("Unlabeled images: a folder of each domain, divided by commas.")
    shots: Data = option(None, "Labeled images. Their labels outrank the teacher's answers.")
    test: Data = option(None, _TEST_HELP)
    source_test: Data = option(None, "Labeled images of earlier domains, to show them kept.")
    margin: float = option(
        recipes.STUDENT.margin, "The points of accuracy that it may lose.", least=0.5, most=50
    )
    image_size: int | None = option(
        None,
        "The side of the student's images. Default: the teacher's, within 64 to 224.",
        TRAINING,
        least=2 * SMALLEST_IMAGE,
        most=LARGEST_IMAGE,
    )
    callbacks: Sequence[Any] = option((), "Keras callbacks, for the tuning.", is_flag=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        # As flags.cfg gives it back, or that would be another run.
        object.__setattr__(self, "margin", float(self.margin))

    def given_data(self) -> Iterator[tuple[str, Data]]:
        yield from (("images", each) for each in sets_in(self.images, self.data_dir))
        yield from (pair for pair in super().given_data() if pair[0] != "images")
