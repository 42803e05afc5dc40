"""Reads and checks a run's data, all of it before training starts."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cidatf.config import FROM_SCRATCH, Data, ReadingConfig, RunConfig
from cidatf.data import readers
from cidatf.data.domain import Domain, Labeled, check_spellings
from cidatf.data.photos import distinct
from cidatf.data.preprocessing import Preprocessing, survey
from cidatf.errors import InputError, some
from cidatf.networks.classifier import Architecture
from cidatf.networks.heads import Level
from cidatf.storage.cache import fetch_backbone
from cidatf.storage.model_folder import ModelFolder

_HELD_OUT_SHARE, _HELD_OUT_MOST = 0.1, 500
_LARGEST_SMALL_IMAGE, _LARGEST_FROM_SCRATCH = 64, 128
# By method and recipe: the network for small images, the backbone for photos, and its adapter.
_NETWORKS = {
    ("cida", "tuned"): ("small", "dinov2", "adapter"),
    ("cida", "paper"): ("cida_digits", "resnet50", "cida_photos"),
    ("f2l", "tuned"): ("wide", "dinov2", "adapter"),
    ("f2l", "paper"): ("lenet5", "resnet18", "adapter"),
}


def read(config: ReadingConfig, flag: str, data: Data, *, labeled: bool) -> Domain:
    return readers.read(
        flag,
        data,
        labeled=labeled,
        data_dir=config.data_dir,
        usual_split="test" if flag.startswith("test") else "train",
        seed=getattr(config, "seed", 0),
        renames=config.renames,
    )


def starting_point(
    config: RunConfig, method: str, source: Domain | None
) -> tuple[Architecture, ModelFolder | None]:
    """The architecture of `--model` with that model, or else a new one for the source."""
    parent = None if config.model is None else ModelFolder(config.model)
    if parent:
        parent.require_sound(config.force)
        architecture = parent.architecture
        if source:
            require_known(source, architecture)
    else:
        assert source is not None
        architecture = _first_architecture(config, method, source)
    if architecture.frozen and list(config.augment) not in (["auto"], ["none"]):
        raise InputError("--augment: a frozen backbone sees each image once; add --finetune")
    return architecture, parent


def _first_architecture(config: RunConfig, method: str, source: Domain) -> Architecture:
    """Settles what the flags leave open from the source's images."""
    names = tuple(source.class_names())
    if len(names) < 2:
        raise InputError(f"{source.origin} needs two classes or more, and has {some(names)}")
    small, pretrained, adapter = _NETWORKS[method, config.recipe]
    as_cida_paper = (method, config.recipe) == ("cida", "paper")
    name, side, coloured = config.backbone, 0, True
    if name in ("auto", *FROM_SCRATCH):
        side, coloured = survey(source)
    if name == "auto":
        is_small = (config.image_size or side) <= _LARGEST_SMALL_IMAGE
        name = small if is_small else pretrained
    if name not in FROM_SCRATCH:
        if config.channels == 1:
            raise InputError(f"--channels: {name} has its own; try --backbone={small}")
        backbone, preprocessing = fetch_backbone(name, config)
        level = Level(len(names), 64 * as_cida_paper)
        return Architecture(names, preprocessing, adapter, (level,), backbone)
    for flag in ("finetune", "feature_layer", "scaling"):
        if getattr(config, flag):
            raise InputError(f"--{flag} needs a pretrained --backbone, which {name!r} is not")
    size = config.image_size or (32 if as_cida_paper else min(max(side, 28), _LARGEST_SMALL_IMAGE))
    if size > _LARGEST_FROM_SCRATCH:
        raise InputError(f"--image_size: {name!r} takes {_LARGEST_FROM_SCRATCH} at most")
    channels = config.channels or (3 if coloured or as_cida_paper else 1)
    level = Level(len(names), 32 * as_cida_paper)
    return Architecture(names, Preprocessing(size, channels), name, (level,))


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
    """Distinct prepared images to train a first model on, and others to check it on."""

    architecture: Architecture
    train: Domain
    held_out: Domain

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
            held[rows[: min(round(_HELD_OUT_SHARE * len(rows)), _HELD_OUT_MOST)]] = True
        return cls(architecture, domain.take(~held), domain.take(held))

    @property
    def labeled(self) -> Labeled:
        return self.train.images, self.train.positions(self.architecture.class_names)

    @property
    def typical_images(self) -> np.ndarray:
        """For the unknown threshold: unseen ones, unless too few or a backbone makes them moot."""
        unseen = len(self.held_out) >= 40 and not self.architecture.backbone
        return (self.held_out if unseen else self.train).images

    def describe(self) -> str:
        size, _, channels = self.architecture.preprocessing.shape
        network = f"network {self.architecture.encoder!r}"
        if backbone := self.architecture.backbone:
            network = (
                f"backbone {backbone.name!r}, {'finetuned' if backbone.finetuned else 'frozen'}"
            )
        return (
            f"Source: {len(self.train):,} distinct images of "
            f"{len(self.architecture.class_names)} classes, and {len(self.held_out):,} held out; "
            f"{size}x{size} {'grey' if channels == 1 else 'colour'}, {network}."
        )
