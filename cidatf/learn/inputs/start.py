"""Where a training run starts: a parent, or a new architecture for a source."""

import dataclasses
import sys
from collections.abc import Sequence

import numpy as np

from cidatf import recipes
from cidatf.config.learning import RunConfig
from cidatf.config.values import FROM_SCRATCH
from cidatf.data import invariances
from cidatf.data.augmentation import INVARIANT
from cidatf.data.domain import Domain, Labeled
from cidatf.data.groups import groups_of
from cidatf.data.photos import distinct
from cidatf.data.preprocessing import Preprocessing, survey
from cidatf.errors import InputError, some
from cidatf.features.cache import fetch_backbone
from cidatf.features.depths import DepthWeights
from cidatf.features.preparation import Preparer
from cidatf.features.spaces import ContrastSpace
from cidatf.learn.inputs import good_parts
from cidatf.learn.inputs.recipe import source_recipe
from cidatf.learn.inputs.shots import refuse_stray_rows, refuse_twice_labeled
from cidatf.learn.inputs.source import Source
from cidatf.model.architecture import Architecture
from cidatf.model.folder import ModelFolder
from cidatf.model.networks.encoders import DISTANCE
from cidatf.model.networks.heads import Level
from cidatf.model.reading import (
    read,
    require_classes,
    require_known,
    settled,
    stated_range,
)

_LARGEST_FROM_SCRATCH = 128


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
    def read(
        cls,
        config: RunConfig,
        method: str,
        parent: ModelFolder | None = None,
        new_classes: Sequence[str] = (),
    ) -> "Start":
        source = None
        if config.source is not None:
            known = parent.architecture if parent else None
            source = read(config, "source", config.source, known, labeled=True)
            names = source.class_names()
            require_classes("shared_classes", config.shared_classes, names, source.origin)
            source = source.only(config.shared_classes or set(names) - set(new_classes))
        if not parent:
            assert source is not None
            if not config.shared_classes:
                refuse_stray_rows(source)
            return cls.of_source(config, method, source, source.class_names())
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
    ) -> "Start":
        """For a first model of these classes."""
        architecture = _first_architecture(config, method, source, tuple(names))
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
        is_distilled = self.parent is not None and self.parent.is_distilled
        prepared = Preparer(architecture.space, self.config, is_distilled)(source, *domains)
        if prepared[0]:
            refuse_twice_labeled(prepared[0].as_listed())
        if not self.parent and not architecture.backbone:
            architecture, prepared = self._with_invariances(prepared)
        if not self.parent and architecture.depths and prepared[0]:
            architecture, prepared = with_weighed_depths(
                architecture, prepared[0], prepared[0], prepared
            )
        source, *others = prepared
        if source and architecture.knows_good_parts:
            good_parts.require_enough(source, groups_of(source).max() + 1)
            source = good_parts.without_odd_ones(source, architecture)
        return Source.of(source, architecture, self.config.seed) if source else None, others

    def _with_invariances(
        self, prepared: list[Domain | None]
    ) -> tuple[Architecture, list[Domain | None]]:
        """Settles what a network from scratch ignores, by the source, which comes first."""
        config, architecture = self.config, self.architecture

        def source() -> Labeled:
            assert prepared[0] is not None
            # In an order that file names cannot affect.
            ordered = prepared[0].take(distinct(prepared[0].images)[0])
            return ordered.labeled_by(architecture.class_names)

        is_open = config.contrast == "auto" and config.recipe != "paper"
        if config.contrast == "local" or (is_open and invariances.ignores_light(*source())):
            architecture = dataclasses.replace(architecture, local_contrast=True)
            prepared = [domain and ContrastSpace.from_plain(domain) for domain in prepared]
        if source_recipe(config, pretrained=False).is_invariant:
            names = *INVARIANT, *invariances.free_augmentations(*source())
            architecture = dataclasses.replace(architecture, augmentations=names)
        return architecture, prepared


def with_weighed_depths(
    architecture: Architecture,
    domain: Domain,
    labeled: Domain | None,
    prepared: Sequence[Domain | None],
) -> tuple[Architecture, list[Domain | None]]:
    """Settles the weights of a first model's depths, and applies them to what was prepared."""
    assert architecture.backbone is not None
    # In an order that file names cannot affect.
    features = domain.images[distinct(domain.images)[0]]
    examples, labels = features[:0], np.zeros(0, int)
    if labeled:
        labeled = labeled.take(distinct(labeled.images)[0])
        examples, labels = labeled.labeled_by(labeled.class_names())
    depths = DepthWeights.fit(architecture.backbone.blocks, features, examples, labels)
    weighed = [d and dataclasses.replace(d, images=depths(d.images)) for d in prepared]
    return dataclasses.replace(architecture, depths=depths), weighed


def _first_architecture(
    config: RunConfig, method: str, source: Domain, names: tuple[str, ...]
) -> Architecture:
    """Settles what the flags leave open from the source's images."""
    networks = recipes.NETWORKS[method, config.recipe]
    if source_recipe(config, pretrained=False).is_invariant:
        networks = dataclasses.replace(networks, from_scratch=recipes.INVARIANT_NETWORK)
    if len(names) < 2:
        good_parts.require_frozen_backbone(config, source, names)
        name = networks.backbone if config.backbone == "auto" else config.backbone
        architecture = _on_backbone(config, networks, name, names)
        return dataclasses.replace(architecture, encoder=DISTANCE, levels=(Level(1),))
    name, side, coloured = config.backbone, 0, True
    if name in ("auto", *FROM_SCRATCH):
        side, coloured = survey(source)
    if name == "auto":
        is_small = (config.image_size or side) <= recipes.LARGEST_SMALL_IMAGE
        name = networks.from_scratch if is_small else networks.backbone
        # These flags would part SigLIP's features from its text, and DINOv2 is the lighter.
        about_it = config.finetune, config.feature_layer, config.scaling, config.pooling
        if name == "siglip" and any(about_it):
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
    architecture = Architecture(tuple(names), preprocessing, networks.adapter, (level,), backbone)
    if not backbone.blocks or not source_recipe(config, pretrained=True).uses_depths:
        return architecture
    return dataclasses.replace(architecture, depths=DepthWeights.neutral(backbone.width))
