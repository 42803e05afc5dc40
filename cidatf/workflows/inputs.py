"""Reads and checks a run's data, all of it before training starts."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cidatf import recipes
from cidatf.config import FROM_SCRATCH, Data, PathLike, ReadingConfig, RunConfig
from cidatf.data import contrast, readers
from cidatf.data.domain import Domain, Labeled
from cidatf.data.files import range_of_files
from cidatf.data.names import check_spellings
from cidatf.data.photos import distinct
from cidatf.data.preprocessing import Preprocessing, survey
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError, some
from cidatf.model.architecture import Architecture
from cidatf.model.spaces import ContrastSpace, InputSpace
from cidatf.networks.heads import Level
from cidatf.storage.cache import fetch_backbone
from cidatf.storage.model_folder import ModelFolder
from cidatf.storage.run_folder import holds_first_release
from cidatf.training.stages import Session
from cidatf.workflows.preparation import Preparer

_LARGEST_FROM_SCRATCH = 128


def open_folder(model: PathLike, pixel_range: str | None, flag: str = "model") -> ModelFolder:
    """`pixel_range` is the flag's value."""
    try:
        return ModelFolder(model).with_range(stated_range(pixel_range))
    except InputError as error:
        raise InputError(str(error).replace("--model", f"--{flag}", 1)) from error


def distinct_sample(
    config: ReadingConfig, listed: Domain, space: InputSpace, fewest: int, most: int
) -> Domain:
    """Prepared images, for a job that only looks at them."""
    if len(listed) > most:
        if not config.quiet:
            print(f"Looking at a random {most:,} of the {len(listed):,} images.", flush=True)
        order = Session(getattr(config, "seed", 0)).rng("sample").permutation(len(listed))
        listed = listed.take(np.sort(order[:most]))
    (images,) = Preparer(space, config)(listed)
    assert images is not None
    images = images.take(distinct(images.images)[0])
    if len(images) < fewest:
        raise InputError(f"{images.origin} needs at least {fewest} distinct images")
    return images


def stated_range(pixel_range: str | None) -> PixelRange | None:
    return PixelRange.parse(pixel_range) if pixel_range else None


def read(
    config: ReadingConfig,
    flag: str,
    data: Data,
    architecture: Architecture | None,
    *,
    labeled: bool,
) -> Domain:
    """`architecture` is that of the model that the images are for, once there is one."""
    own = architecture.preprocessing.pixel_range if architecture else None
    return readers.read(
        flag,
        data,
        labeled=labeled,
        data_dir=config.data_dir,
        seed=getattr(config, "seed", 0),
        renames=config.renames,
        label_column=config.label_column,
        known=architecture.class_names if architecture else (),
        pixel_range=own or stated_range(config.pixel_range),
    )


def settled(architecture: Architecture, domain: Domain) -> Architecture:
    """With the range of a domain to train on, unless the model has one that holds for it."""
    if domain.pixel_range or architecture.preprocessing.pixel_range:
        return architecture.with_range(domain.pixel_range or architecture.preprocessing.pixel_range)
    try:
        return architecture.with_range(range_of_files(domain.images))
    except InputError as error:
        raise InputError(f"{domain.origin}: {error}") from error


@dataclasses.dataclass(frozen=True)
class Start:
    """Where a training run starts, before any image is prepared.

    Attributes:
        architecture: That of the `parent`, or else a new one for the `source`.
    """

    config: RunConfig
    architecture: Architecture
    parent: ModelFolder | None
    source: Domain | None

    @classmethod
    def read(cls, config: RunConfig, method: str, new_classes: Sequence[str] = ()) -> "Start":
        source = None
        if is_released := not config.overwrite and holds_first_release(Path(config.output_dir)):
            # That release knew neither choice, and its run must stay the same run.
            plain = "plain" if config.contrast == "auto" and not config.model else config.contrast
            config = dataclasses.replace(config, contrast=plain, all_images=True)
        parent = None if config.model is None else open_folder(config.model, config.pixel_range)
        if config.source is not None:
            known = parent.architecture if parent else None
            source = read(config, "source", config.source, known, labeled=True)
            names = source.class_names()
            require_classes("shared_classes", config.shared_classes, names, source.origin)
            source = source.only(config.shared_classes or set(names) - set(new_classes))
        if not parent:
            assert source is not None
            return cls.of_source(config, method, source, source.class_names(), is_released)
        parent.require_sound(config.force)
        if source:
            require_known(source, parent.architecture)
        parent.architecture.space.augmentations(config.augment)
        return cls(config, parent.architecture, parent, source)

    @classmethod
    def of_source(
        cls,
        config: RunConfig,
        method: str,
        source: Domain,
        names: Sequence[str],
        is_released: bool = False,
    ) -> "Start":
        """For a first model of these classes."""
        architecture = _first_architecture(config, method, source, tuple(names), is_released)
        architecture = settled(architecture.with_range(stated_range(config.pixel_range)), source)
        architecture.space.augmentations(config.augment)
        return cls(config, architecture, None, source)

    @classmethod
    def of_names(cls, config: RunConfig, names: Sequence[str]) -> "Start":
        """For a first model that has no source."""
        if len(names) < 2:
            raise InputError(f"--descriptions needs two classes or more, and has {some(names)}")
        if config.backbone in FROM_SCRATCH:
            raise InputError(f"--descriptions needs --backbone=siglip, not {config.backbone}")
        name = "siglip" if config.backbone == "auto" else config.backbone
        architecture = _on_backbone(config, recipes.NETWORKS["cida", config.recipe], name, names)
        return cls(config, architecture.with_range(stated_range(config.pixel_range)), None, None)

    def is_large(self, domain: Domain | None) -> bool:
        return len(domain or ()) > self._most_images

    @property
    def _most_images(self) -> float:
        """Of one domain. A frozen backbone's pass is nearly all of a run's time."""
        if self.config.all_images or not self.architecture.space.cached_backbone:
            return np.inf
        by_class = recipes.MOST_PHOTOS_A_CLASS * len(self.architecture.class_names)
        return max(recipes.MOST_PHOTOS, by_class) * max(1, self.config.effort)

    def sampled(self, domain: Domain, evenly: bool = False) -> Domain:
        """Of a large one. Taken `evenly` from its classes, a rare class keeps all of its images."""
        if not self.is_large(domain):
            return domain
        rows = np.random.default_rng(self.config.seed).permutation(len(domain))
        if evenly:
            labels = domain.positions(self.architecture.class_names)
            rows = rows[np.argsort(labels[rows], kind="stable")]
            ranks = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
            rows = rows[np.argsort(ranks, kind="stable")]
        sample = domain.take(np.sort(rows[: int(self._most_images)]))
        if not self.config.quiet:
            counts = f"{len(sample):,} of the {len(domain):,} images of {domain.origin}"
            print(f"Training on a random {counts}; --all_images takes all.", file=sys.stderr)
        return sample

    def meeting(self, domain: Domain | None) -> "Start":
        """The start of a run that also trains on this domain."""
        if domain is None:
            return self
        architecture = settled(self.architecture, domain)
        parent = self.parent and self.parent.with_range(architecture.preprocessing.pixel_range)
        return dataclasses.replace(self, architecture=architecture, parent=parent)

    def prepare(self, *domains: Domain | None) -> tuple["Source | None", list[Domain | None]]:
        """Returns the source, if the run has one, and the other domains."""
        architecture, source = self.architecture, self.source and self.sampled(self.source, True)
        prepared = Preparer(architecture.space, self.config)(source, *domains)
        if not self.parent and prepared[0] and self._wants_local_contrast(prepared[0]):
            architecture = dataclasses.replace(architecture, local_contrast=True)
            prepared = [domain and ContrastSpace.from_plain(domain) for domain in prepared]
        source, *others = prepared
        return Source.of(source, architecture, self.config.seed) if source else None, others

    def _wants_local_contrast(self, source: Domain) -> bool:
        config = self.config
        if config.contrast != "auto" or config.recipe == "paper" or self.architecture.backbone:
            return config.contrast == "local"
        # In an order that file names cannot affect.
        source = source.take(distinct(source.images)[0])
        return contrast.helps(source.images, source.positions(self.architecture.class_names))


def _first_architecture(
    config: RunConfig, method: str, source: Domain, names: tuple[str, ...], is_released: bool
) -> Architecture:
    """Settles what the flags leave open from the source's images."""
    if len(names) < 2:
        raise InputError(f"{source.origin} needs two classes or more, and has {some(names)}")
    networks = recipes.NETWORKS[method, config.recipe]
    name, side, coloured = config.backbone, 0, True
    if name in ("auto", *FROM_SCRATCH):
        side, coloured = survey(source)
    if name == "auto":
        is_small = (config.image_size or side) <= recipes.LARGEST_SMALL_IMAGE
        name = networks.from_scratch if is_small else networks.backbone
        # These flags have always been about DINOv2 where no backbone is named.
        about_it = config.finetune, config.feature_layer, config.scaling, config.pooling
        if name == "siglip" and (is_released or any(about_it)):
            name = "dinov2"
    if name not in FROM_SCRATCH:
        return _on_backbone(config, networks, name, names)
    for flag in ("finetune", "feature_layer", "scaling", "pooling"):
        if getattr(config, flag):
            raise InputError(f"--{flag} needs a pretrained --backbone, which {name!r} is not")
    own_shape = min(max(side, 28), recipes.LARGEST_SMALL_IMAGE), 3 if coloured else 1
    size, channels = networks.small_shape or own_shape
    size, channels = config.image_size or size, config.channels or channels
    if size > _LARGEST_FROM_SCRATCH:
        raise InputError(f"--image_size: {name!r} takes {_LARGEST_FROM_SCRATCH} at most")
    level = Level(len(names), networks.hidden[0])
    return Architecture(names, Preprocessing(size, channels), name, (level,))


def _on_backbone(
    config: RunConfig, networks: recipes.Networks, name: str, names: Sequence[str]
) -> Architecture:
    if config.channels == 1:
        raise InputError(f"--channels: {name} has its own; try --backbone={networks.from_scratch}")
    if config.contrast == "local":
        raise InputError(f"--contrast=local is for a network from scratch, not for {name}")
    backbone, preprocessing = fetch_backbone(name, config)
    level = Level(len(names), networks.hidden[1])
    return Architecture(tuple(names), preprocessing, networks.adapter, (level,), backbone)


def require_known(domain: Domain, architecture: Architecture) -> None:
    if others := sorted(set(domain.class_names()) - set(architecture.class_names)):
        raise InputError(f"{domain.origin} has classes that the model lacks: {some(others)}")


def require_classes(flag: str, wanted: Sequence[str], names: list[str], origin: str) -> None:
    if missing := [name for name in wanted if name not in names]:
        raise InputError(f"--{flag}: {origin} has no class {some(missing)}; it has {some(names)}")


def scorable(test: Domain, class_names: Sequence[str]) -> Domain:
    """The test images whose class the model will know."""
    check_spellings([*class_names, *test.class_names()])
    return test.only(class_names)


@dataclasses.dataclass(frozen=True)
class Source:
    """Distinct prepared images to train a first model on, and others to check it on.

    Attributes:
        is_imagined: Whether they are features that were imagined from the classes' descriptions.
    """

    architecture: Architecture
    train: Domain
    held_out: Domain
    is_imagined: bool = False

    @classmethod
    def of(cls, domain: Domain, architecture: Architecture, seed: int) -> "Source":
        names = architecture.class_names
        # Copies of one image would flatter the held-out accuracy.
        keys = np.stack([distinct(domain.images)[1], domain.positions(names)], axis=1)
        domain = domain.take(np.unique(keys, axis=0, return_index=True)[1])
        labels, held = domain.positions(names), np.zeros(len(domain), bool)
        rng = np.random.default_rng(seed)
        for label in range(len(names)):
            rows = rng.permutation(np.flatnonzero(labels == label))
            count = min(round(recipes.HELD_OUT_SHARE * len(rows)), recipes.MOST_HELD_OUT_A_CLASS)
            held[rows[:count]] = True
        return cls(architecture, domain.take(~held), domain.take(held))

    @property
    def labeled(self) -> Labeled:
        return self.train.labeled_by(self.architecture.class_names)

    @property
    def typical_images(self) -> np.ndarray:
        """For the unknown threshold: unseen ones, unless too few or a backbone makes them moot."""
        enough = len(self.held_out) >= recipes.UNKNOWN.fewest_held_out
        unseen = enough and not self.architecture.space.pretrained
        return (self.held_out if unseen else self.train).images

    def describe(self) -> str:
        size, _, channels = self.architecture.preprocessing.shape
        network = self.architecture.space.describe(self.architecture.encoder)
        if self.is_imagined:
            return f"First model: {len(self.train)} classes from their descriptions; {network}."
        return (
            f"Source: {len(self.train):,} distinct images of "
            f"{len(self.architecture.class_names)} classes, and {len(self.held_out):,} held out; "
            f"{size}x{size} {'grey' if channels == 1 else 'colour'}, {network}."
        )
