"""The groups of options that several commands take."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cidatf.config.options import Config, option, parse_list, require, required
from cidatf.config.values import (
    DATA_FLAGS,
    IMAGE_SUFFIXES,
    Data,
    PathLike,
    is_path,
)
from cidatf.errors import some

NETWORK, TRAINING, EXAMPLES, OUTPUTS, READING, RESEARCH = GROUPS = (
    "The network of a first model",
    "Training",
    "The example store",
    "Outputs",
    "Reading data",
    "Research",
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class QuietConfig(Config):
    quiet: bool = option(False, "Print only errors and warnings.", OUTPUTS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig(Config):
    model: PathLike = required("A run's folder, or a serving folder for the model in service.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EffortConfig(Config):
    seed: int = option(0, "Fixes every random choice.", TRAINING, least=0)
    effort: float = option(1.0, "Scales every stage's number of steps.", TRAINING, least=0.001)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShippingConfig(Config):
    export_dir: PathLike | None = option(
        None, "The serving folder. Default: that of --model, or savedmodels/<first run>.", OUTPUTS
    )
    force: bool = option(
        False, "Put the model in service whatever the evidence, and use a failed one.", OUTPUTS
    )
    unattended: bool = option(
        False,
        "Wait for no labels of the new domain, if the verdict is 'ok' and earlier domains hold.",
        OUTPUTS,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PixelRangeConfig(Config):
    pixel_range: str | None = option(
        None, "Black and white in images that are not 8-bit, as in 0..4095.", READING
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlacesConfig(Config):
    data_dir: PathLike | None = option(
        None, "The folder under which relative data paths are looked up.", READING
    )
    cache_dir: PathLike | None = option(
        None, "Where backbones and their features are kept. Default: ~/.cache/cidatf.", READING
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadingConfig(PixelRangeConfig, PlacesConfig, QuietConfig):
    """What every command that reads images takes."""

    aliases: Sequence[str] = option((), "Other spellings of classes, as OTHER=NAME pairs.", READING)
    label_column: str | None = option(None, "The column of a list that holds the labels.", READING)
    skip_bad_images: bool = option(False, "Name unreadable images and go on without them.", READING)
    cache_limit: float = option(10.0, "The gigabytes that the cache may take.", READING, least=0)
    exact_features: bool = option(
        False, "Run SigLIP in float32, as its export does, even where bfloat16 is faster.", READING
    )
    data_hint: str | None = option(
        None, "For flagfiles: what to tell a user whose data is missing.", READING
    )

    @property
    def renames(self) -> dict[str, str]:
        pairs = (alias.partition("=") for alias in self.aliases)
        return {other.strip(): name.strip() for other, _, name in pairs}

    def given_data(self) -> Iterator[tuple[str, Data]]:
        """Each set of images, with the flag that gave it."""
        for flag in DATA_FLAGS:
            if (value := getattr(self, flag, None)) is not None:
                several = value if flag in ("targets", "tests") else [value]
                if flag in ("target", "shots") and (is_path(value) or _are_places(value)):
                    several = sets_in(value, self.data_dir)
                yield from ((flag, data) for data in several)

    def __post_init__(self) -> None:
        super().__post_init__()
        renames = self.renames
        require(
            len(renames) == len(self.aliases) and all([*renames, *renames.values()]),
            "--aliases takes a list of OTHER=NAME pairs, with each OTHER once",
        )
        chained = sorted(set(renames) & set(renames.values()))
        require(not chained, f"--aliases: {some(chained)} cannot be on both sides")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExamplesConfig(ReadingConfig):
    """What every command takes that is given labels, or learns from a domain."""

    domain: str | None = option(
        None, "The domain that these images belong to. Default: their folder's name.", EXAMPLES
    )
    examples_dir: PathLike | None = option(
        None, "The example store. Default: the model's, or examples/<first run>.", EXAMPLES
    )
    keep_examples: bool | None = option(
        None, "--nokeep_examples uses no store, in this run and those that go on from it.", EXAMPLES
    )

    @property
    def uses_store(self) -> bool:
        return True

    @property
    def store_bounds(self) -> dict[str, int]:
        """Those that the user has set."""
        return {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PromiseConfig(ExamplesConfig):
    """An operating point, to be set on --test."""

    good: str | None = option(None, "The class of the parts that may pass.")
    recall: float | None = option(
        None, "The share of the other classes that must not pass.", least=0.5, most=0.9999
    )
    precision: float | None = option(
        None,
        "The share of the answers, or of the rejects, that must be right. The rest go to a person.",
        least=0.5,
        most=0.9999,
    )

    @property
    def asks_for_point(self) -> bool:
        return any(value is not None for value in (self.good, self.recall, self.precision))


def sets_in(images: Data, data_dir: PathLike | None) -> list[Data]:
    """A list of image files is one set of images, and a list of folders or of arrays is several."""
    if isinstance(images, str) and not os.path.exists(Path(data_dir or "", images)):  # noqa: PTH110
        return parse_list(images) or [images]
    is_several = isinstance(images, list) and images and all(map(_is_set, images))
    return images if is_several else [images]


def _are_places(data: Data) -> bool:
    return isinstance(data, list) and all(map(is_path, data))


def _is_set(item: Data) -> bool:
    if is_path(item):
        return Path(item).suffix[1:].lower() not in IMAGE_SUFFIXES
    return isinstance(item, list | tuple) or getattr(item, "ndim", 0) == 4
