"""The options of the commands that take a finished model, and make no new one."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from cidatf import limits, recipes
from cidatf.config.options import option, require, required
from cidatf.config.shared import (
    EffortConfig,
    ExamplesConfig,
    ModelConfig,
    PixelRangeConfig,
    PromiseConfig,
    QuietConfig,
    ReadingConfig,
    ShippingConfig,
    sets_in,
)
from cidatf.config.values import (
    FORMATS,
    Data,
    Descriptions,
    PathLike,
    is_path,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadConfig(PixelRangeConfig, ModelConfig):
    specialist: bool = option(False, "Of an F2L run, ask the specialist and not the generalist.")
    force: bool = option(False, "Use a model whose verdict is 'failed'.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig(LoadConfig, ReadingConfig):
    images: Data = required("A folder, an image, a list file, a .npz or .h5 file, or tfds:NAME.")
    output: PathLike | None = option(None, "The CSV file to write. Default: standard output.")
    top_k: int = option(1, "How many of the likeliest classes the CSV file gives.", least=1)
    explain: PathLike | None = option(None, "A folder for explain.html: a heat map of each image.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_output(self.output, self.data_dir, "images", self.images)


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateConfig(PromiseConfig, ModelConfig):
    test: Data = required("Labeled images: a folder for each class, a list, or an audit's sheet.")
    against: PathLike | None = option(
        None, "Another model. This one is then called better, worse or undecided."
    )
    output: PathLike | None = option(None, "A JSON file to write the scores to.")
    plot: PathLike | None = option(None, "An HTML file for the table and the plot of the trade.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_output(self.output, self.data_dir, "test", self.test)
        require(
            not self.plot or str(self.plot).lower().endswith(".html"), "--plot must end in .html"
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SurveyConfig(ReadingConfig, ModelConfig):
    """A look at unlabeled images."""

    images: Data = required("Unlabeled images.")
    output_dir: PathLike = required("Where the page and its files go.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not Path(self.output_dir).is_file(), "--output_dir is a file, not a folder")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiscoverConfig(SurveyConfig, EffortConfig):
    groups: int | None = option(
        None, "How many; twice the new classes you expect is good. Default: estimated.", least=1
    )
    descriptions: Descriptions | None = option(
        None, "A file of label,description rows, from which names are suggested."
    )
    overwrite: bool = option(False, "Replace the shots in --output_dir.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReviewConfig(SurveyConfig, ExamplesConfig, EffortConfig):
    model: PathLike = option(None, "A run's folder, or a serving folder. --check needs none.")
    images: Data = option(
        None, "Unlabeled images, or labeled ones to --check. Without any, --audit uses the exams."
    )
    check: bool = option(False, "Pick the labels that look wrong, and the copies.")
    explain: bool = option(False, "Give the page heat maps of what spoke for the model's guess.")
    budget: int | None = option(
        None,
        f"How many to pick. Default: {recipes.REVIEW.labels_a_class} a class; "
        f"{recipes.REVIEW.audited} to audit.",
        least=1,
    )
    labels: Data = option(None, "The labels of earlier rounds. They are carried over.")
    audit: bool = option(
        False, "Draw a fair sample to measure accuracy on, and not images to teach with."
    )
    against: PathLike | None = option(
        None, "With --audit: another model. Most picks are where the two disagree."
    )
    overwrite: bool = option(False, "Replace a sheet in --output_dir that has not been filled in.")

    def __post_init__(self) -> None:
        super().__post_init__()
        fewest = recipes.REVIEW.fewest_audited
        require(
            not self.audit or (self.budget or fewest) >= fewest,
            f"--budget must be at least {fewest}, got {self.budget}",
        )
        limits.require_within("--budget", self.budget or 0, limits.MOST_REVIEWED, "images")
        require(
            self.images is not None or (self.audit and not self.against), "--images is required"
        )
        require(self.check or self.model is not None, "--model is required")
        require(
            not self.check or not (self.audit or self.explain or self.labels is not None),
            "--check takes no --audit, --explain or --labels: its --images are labeled",
        )
        require(self.audit or self.against is None, "--against goes with --audit")
        require(
            not self.audit or self.labels is None,
            "--audit takes no --labels: images that were picked before would bias it",
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class DriftConfig(SurveyConfig, ExamplesConfig):
    images: Data = required("A batch of unlabeled images, or several in order, divided by commas.")
    output_dir: PathLike = option(
        "runs/drift", "Where drift.json and drift.html go.", required=True
    )

    @property
    def batches(self) -> list[Data]:
        return sets_in(self.images, self.data_dir)

    def given_data(self) -> Iterator[tuple[str, Data]]:
        return (("images", batch) for batch in self.batches)

    def __post_init__(self) -> None:
        super().__post_init__()
        limits.require_within("--images", len(self.batches), limits.MOST_BATCHES, "batches")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig(ShippingConfig, ReadingConfig, ModelConfig):
    format: str = option(FORMATS[0], "'savedmodel' is for TF Serving.", choices=FORMATS)
    int8: bool = option(False, "Store and compute in eight bits, for litert and onnx.")
    images: Data = option(None, "For --int8: unlabeled images, to calibrate and to check it on.")
    keep_versions: int | None = option(
        None, "Delete all but the newest so many versions. Default: delete none.", least=2
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "format", self.format.lower().replace("tflite", "litert"))
        super().__post_init__()
        require(
            not self.int8 or self.format in ("litert", "onnx"),
            "--int8 needs --format=litert or onnx",
        )
        require(self.int8 == (self.images is not None), "--int8 and --images go together")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PromoteConfig(ShippingConfig, ExamplesConfig, ModelConfig):
    labels: Data = option(None, "A filled compare.csv, or any labeled images of the new domain.")
    images: Data = option(None, "Unlabeled images of the new domain, to draw a new sheet from.")
    source_test: Data = option(
        None, "Labeled images of earlier domains. They outrank the model's memory of those."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RollbackConfig(QuietConfig):
    model: PathLike = required("A serving folder.")
    to: int | None = option(None, "The version to put back. Default: the previous model.", least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class InspectConfig(QuietConfig):
    model: PathLike = required("A run, an export, or a serving folder.")
    json: bool = option(False, "Print JSON, and not text.")
    page: PathLike | None = option(
        None, "An HTML file to write, with each domain's accuracy over the versions."
    )
    labels: PathLike | None = option(None, "A CSV file to write all stored labels to.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for flag, suffix in (("page", ".html"), ("labels", ".csv")):
            name = str(getattr(self, flag) or suffix)
            require(name.lower().endswith(suffix), f"--{flag} must end in {suffix}")


def _check_output(
    output: PathLike | None, data_dir: PathLike | None, flag: str, data: Data
) -> None:
    if output:
        require(not Path(output).is_dir(), f"--output: {str(output)!r} is a folder, not a file")
        in_model = Path(output).resolve().with_name("weights.npz").is_file()
        require(not in_model, "--output lies in a model's folder")
        read = Path(data_dir or "", data) if is_path(data) else Path()
        require(Path(output).resolve() != read.resolve(), f"--output would replace --{flag}")
