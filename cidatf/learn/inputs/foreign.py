"""A user's classifier and its images, read and checked before anything is written."""

import dataclasses
from pathlib import Path
from typing import Any

import keras
import numpy as np

from cidatf.config.learning import AdoptConfig
from cidatf.config.values import CROP, SCALINGS
from cidatf.data.domain import Domain
from cidatf.data.files import fault
from cidatf.data.photos import distinct
from cidatf.errors import InputError, some, warn
from cidatf.features import backbones, foreign, scaling
from cidatf.features.cache import kept_backbone, origin_of
from cidatf.features.foreign import Dissection
from cidatf.features.opaque import Opaque
from cidatf.features.preparation import Preparer
from cidatf.model import reading
from cidatf.model.architecture import Architecture
from cidatf.model.manifest import ADOPTED, ADOPTED_SMALL
from cidatf.model.networks.heads import Level
from cidatf.progress import bar
from cidatf.recipes import ADOPTION, LARGEST_SMALL_IMAGE

_FITTED = {True: "cropped to its shape", False: "stretched; --resize=crop takes the middle"}


@dataclasses.dataclass(frozen=True)
class Adoptee:
    """A classifier as cidatf holds it.

    Attributes:
        images: Distinct and prepared.
        imagined: (classes, D) the backbone's outputs for a typical image of each class.
        facts: What was found, for the user and the lineage.
        doubt: Why the scaling may be wrong.
    """

    architecture: Architecture
    images: Domain | None
    imagined: np.ndarray
    facts: dict[str, Any]
    doubt: str | None

    @classmethod
    def read(cls, config: AdoptConfig, names: tuple[str, ...]) -> "Adoptee":
        place = str(config.classifier)
        try:
            model = foreign.open_classifier(place)
            parts = Dissection.of(model, config.image_size, config.feature_layer)
            parts.head()
        except InputError as error:
            raise InputError(f"--classifier={place}: {error}") from error
        names = _one_for_each_output(names, parts)
        preprocessing = parts.preprocessing.resizing(config.resize)
        height, width, channels = preprocessing.shape
        is_small = height == width <= LARGEST_SMALL_IMAGE
        is_trained = is_small if config.finetune is None else config.finetune
        if is_trained and height != width:
            raise InputError(f"--finetune needs square images, and it takes {height}x{width}")
        backbones.check_scaling(config.scaling, channels)
        encoder = ADOPTED_SMALL if is_small and is_trained else ADOPTED
        bare = Architecture(names, preprocessing, encoder, (Level(len(names)),))
        bare, listed = _listed(config, bare)
        pixels = _sample(bare, listed)
        chosen, how, doubt = _scaling(config, parts, pixels, listed is not None)
        options = [config.feature_layer, preprocessing.shape, preprocessing.resize, chosen]
        options += [CROP] * preprocessing.crops
        backbone, _ = kept_backbone(
            Path(place).name,
            ["adopted", origin_of(place), *options, is_trained],
            config.cache_dir,
            lambda: parts.backbone(chosen, is_trained),
        )
        backbone = dataclasses.replace(backbone, finetuned=is_trained, dtype="float32")
        architecture = dataclasses.replace(bare, backbone=backbone)
        (images,) = Preparer(architecture.space, config)(listed)
        facts = {
            "classifier": Path(place).name,
            "input": f"{height}x{width} {'grey' if channels == 1 else 'colour'}",
            "resize": f"{preprocessing.resize}, {_FITTED[preprocessing.crops]}",
            "scaling": f"{chosen or 'its own'} ({how})",
            "feature_layer": parts.feature_layer,
            "features": backbone.width - len(names),
            "ending": parts.ending,
            "upgrades": "train its layers" if is_trained else "leave its layers as they are",
        }
        images = images and images.take(distinct(images.images)[0])
        imagined = _imagined(parts, pixels, chosen, is_trained)
        return cls(architecture, images, imagined, facts, doubt)

    def describe(self) -> str:
        return (
            "Classifier  {classifier}: {count} classes, ending in {ending}\n"
            "Input       {input}; resizing: {resize}\n"
            "Scaling     {scaling}\n"
            "Features    {features:,}, from the layer {feature_layer!r}; upgrades {upgrades}"
        ).format(**self.facts, count=len(self.architecture.class_names))


def _one_for_each_output(names: tuple[str, ...], parts: Dissection) -> tuple[str, ...]:
    if not names:
        warn("without --class_names, the classes are numbered from 0")
        return tuple(map(str, range(parts.num_classes)))
    if len(names) != parts.num_classes:
        order = ", first the one for 0 and then the one for 1" * parts.ending.startswith("one")
        raise InputError(
            f"--class_names has {len(names)} names, and the classifier needs "
            f"{parts.num_classes}{order}"
        )
    return names


def _listed(config: AdoptConfig, bare: Architecture) -> tuple[Architecture, Domain | None]:
    bare = bare.with_range(reading.stated_range(config.pixel_range))
    if config.images is None:
        return bare, None
    listed = reading.read(config, "images", config.images, bare, labeled=False)
    rows = np.random.default_rng(config.seed).permutation(len(listed))
    most = max(ADOPTION.most_images, ADOPTION.most_images_a_class * len(bare.class_names))
    listed = listed if config.all_images else listed.take(np.sort(rows[:most]))
    return reading.settled(bare, listed), listed


def _sample(bare: Architecture, listed: Domain | None) -> np.ndarray:
    """A few images at the classifier's size. Unreadable ones are named later."""
    preprocessing, count = bare.preprocessing, ADOPTION.probes
    if listed:
        images = listed.images[np.random.default_rng(0).permutation(len(listed))[:count]]
        span = preprocessing.pixel_range
        readable = [not (isinstance(image, Path) and fault(image, span)) for image in images]
        if any(readable):
            return preprocessing.load(images[readable])
    return scaling.synthetic_images(preprocessing.shape, count)


def _scaling(
    config: AdoptConfig, parts: Dissection, pixels: np.ndarray, are_real: bool
) -> tuple[str | None, str, str | None]:
    """Its name, or None for the classifier's stated one; how it was chosen; and any doubt."""
    if config.scaling is None and parts.stated_scaling:
        return None, "stated by its preprocessor", None
    if config.scaling is None and not parts.scales_itself and not are_real:
        raise InputError(
            "--classifier does not say which pixel values it takes, and only real images can "
            f"tell: give --images, or --scaling as one of {', '.join(SCALINGS)}"
        )
    found = scaling.fits(parts, pixels, are_real)
    chosen = config.scaling or "0..255"
    better = scaling.clearly_better(found, chosen)
    how = "as given" if config.scaling else "it scales them itself"
    if config.scaling is None and not parts.scales_itself:
        if close := scaling.rivals(parts, pixels, found, better or chosen):
            raise InputError(
                "--classifier does not say which pixel values it takes, and the images cannot tell "
                f"{some([better or chosen, *close])} apart: give --scaling"
            )
        warn(
            f"the classifier does not say which pixel values it takes, and {better or chosen} "
            "suits it best. If it was trained on others, give --scaling"
        )
        return better or chosen, "guessed", None
    if better is None:
        return chosen, how, None
    doubt = (
        f"The scaling looks wrong: on pixels in {chosen}, {found[chosen].symptom}. "
        f"Try --scaling={better}, and check the answers on a few images."
    )
    warn(doubt)
    return chosen, how, doubt


def _imagined(
    parts: Dissection, pixels: np.ndarray, chosen: str | None, is_trained: bool
) -> np.ndarray:
    scaled = backbones.scaled(keras.ops.cast(pixels, "float32"), chosen, parts.stated_scaling)
    usual = np.asarray(parts.part(parts.features)(scaled, training=False), np.float32)
    if not np.isfinite(usual).all():
        raise InputError("--classifier gives values that are NaN or infinite; check --scaling")
    logits = ADOPTION.imagined_lead * np.eye(parts.num_classes, dtype=np.float32)
    return np.asarray(
        foreign.described(foreign.imagined_features(parts, usual), logits, is_trained)
    )


def asked(config: AdoptConfig, listed: Domain) -> tuple[Domain, np.ndarray]:
    """The readable images, and an export's (N, outputs) scores for them."""
    try:
        model = Opaque.open(Path(str(config.classifier)))
        model.check(config.scaling)
        preprocessing = model.preprocessing(config.image_size, config.resize)
    except InputError as error:
        raise InputError(f"--classifier={config.classifier}: {error}") from error
    bare = Architecture((), preprocessing, ADOPTED, ())
    bare = reading.settled(bare.with_range(reading.stated_range(config.pixel_range)), listed)
    (images,) = Preparer(bare.space, config).admit(listed)
    assert images is not None
    scores = []
    with bar("answers", len(images), 0, config.quiet) as progress:
        for image in images.images:
            try:
                scores.append(model.scores(bare.preprocessing.one(image), config.scaling))
            except InputError as error:
                raise InputError(f"--classifier={config.classifier}: {error}") from error
            progress.update()
    return images, np.array(scores)
