"""What a classifier takes as inputs: pixels, a frozen backbone's features, or photos on disk.

Every question that depends on which it is has its answer here.
"""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Protocol

import keras
import numpy as np

from cidatf.data import contrast
from cidatf.data.augmentation import FOR_PHOTOS
from cidatf.data.domain import Domain, objects
from cidatf.data.photos import Photo, as_photos
from cidatf.data.preprocessing import Preprocessing
from cidatf.errors import InputError
from cidatf.features.backbones import Backbone, shared_copy
from cidatf.features.depths import DepthWeights
from cidatf.features.forward import apply


class ImageStore(Protocol):
    """Knows images, which are paths or pixels, by their content."""

    def digests(self, images: np.ndarray) -> list[bytes]: ...

    def features(self, images: np.ndarray) -> np.ndarray: ...


@dataclasses.dataclass(frozen=True)
class InputSpace:
    """Pixels in memory, for a network from scratch. The other spaces say where they differ.

    Attributes:
        pretrained: Whether `embed` gives a backbone's features.
        replayable: Whether the encoder can take what `embed` gives, and so replayed samples.
    """

    preprocessing: Preprocessing
    pretrained: ClassVar[bool] = False
    replayable: ClassVar[bool] = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.preprocessing.shape

    @property
    def cached_backbone(self) -> Backbone | None:
        """The one whose features are computed once, and kept."""
        return None

    @property
    def bears_bfloat16(self) -> bool:
        """Whether that backbone's matrix products may be rounded so."""
        return False

    def prepare(self, domain: Domain, store: ImageStore) -> Domain:
        """From the images that were listed to the classifier's inputs."""
        # Arrays of pixels are shown as prepared, so that they need not be held twice.
        files = domain.images if isinstance(domain.images[0], Path) else None
        images = self.preprocessing.load(domain.images)
        return dataclasses.replace(domain, images=images, originals=files)

    def embed(self, inputs: np.ndarray, trunk: keras.Model) -> np.ndarray:
        """Inputs as the plain numbers that replay Gaussians describe: pixels or features."""
        return inputs

    def empty(self) -> np.ndarray:
        return np.zeros((0, *self.shape), np.uint8)

    def restored(self, stored: np.ndarray) -> np.ndarray:
        """Inputs, from the array that a model folder holds."""
        return stored

    def from_pixels(self, pixels: keras.KerasTensor) -> keras.KerasTensor:
        """`prepare` within a graph, for pixels of the right size."""
        return pixels

    def trained_backbone(self) -> keras.Model | None:
        """A fresh copy of what the encoder holds of a backbone."""
        return None

    def augmentations(self, names: Sequence[str]) -> Sequence[str]:
        """What --augment means here."""
        return names


@dataclasses.dataclass(frozen=True)
class ContrastSpace(InputSpace):
    """Pixels whose local contrast is normalised."""

    def prepare(self, domain: Domain, store: ImageStore) -> Domain:
        return self.from_plain(super().prepare(domain, store))

    @staticmethod
    def from_plain(domain: Domain) -> Domain:
        images = contrast.normalised(domain.images)
        return dataclasses.replace(domain, images=images, originals=domain.pictures)

    def from_pixels(self, pixels: keras.KerasTensor) -> keras.KerasTensor:
        return contrast.normalise(pixels)


@dataclasses.dataclass(frozen=True)
class AdoptedPixelSpace(InputSpace):
    """Pixels in memory, for a user's own small network, which is trained as one from scratch is."""

    backbone: Backbone

    def trained_backbone(self) -> keras.Model:
        return self.backbone.unfrozen()


@dataclasses.dataclass(frozen=True)
class FeatureSpace(InputSpace):
    """The features of a frozen backbone, which sees each image once.

    Without `depths`, they are those of its last layer alone. `is_whitened` if the model scales up
    the directions in which they vary least, and with those any rounding.
    """

    backbone: Backbone
    depths: DepthWeights | None = None
    is_whitened: bool = False
    pretrained: ClassVar[bool] = True

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.backbone.width if self.depths else self.backbone.last_width,)

    @property
    def cached_backbone(self) -> Backbone:
        return self.backbone

    @property
    def bears_bfloat16(self) -> bool:
        # It has been measured on SigLIP alone.
        return self.backbone.reads_text and not self.is_whitened

    def prepare(self, domain: Domain, store: ImageStore) -> Domain:
        features = store.features(domain.images)[:, : self.shape[0]]
        features = self.depths(features) if self.depths else np.ascontiguousarray(features)
        return dataclasses.replace(domain, images=features, originals=domain.images)

    def empty(self) -> np.ndarray:
        return np.zeros((0, *self.shape), self.backbone.dtype)

    def from_pixels(self, pixels: keras.KerasTensor) -> keras.KerasTensor:
        features = self._rounded(shared_copy(self.backbone)(pixels, training=False))
        if self.depths:
            return self._rounded(self.depths.in_graph(features))
        return features[:, : self.shape[0]] if self.backbone.blocks else features

    def _rounded(self, features: keras.KerasTensor) -> keras.KerasTensor:
        """As the cache and `prepare` round them."""
        return keras.ops.cast(keras.ops.cast(features, self.backbone.dtype), "float32")

    def augmentations(self, names: Sequence[str]) -> Sequence[str]:
        if list(names) not in (["auto"], ["none"]):
            raise InputError("--augment: a frozen backbone sees each image once; add --finetune")
        return names


@dataclasses.dataclass(frozen=True)
class PhotoSpace(InputSpace):
    """Photos that are read for each batch, for a backbone that is finetuned."""

    backbone: Backbone
    pretrained: ClassVar[bool] = True
    replayable: ClassVar[bool] = False

    def prepare(self, domain: Domain, store: ImageStore) -> Domain:
        loaders = (functools.partial(self.preprocessing.one, image) for image in domain.images)
        photos = objects(list(map(Photo, store.digests(domain.images), loaders)))
        return dataclasses.replace(domain, images=photos, originals=domain.images)

    def embed(self, inputs: np.ndarray, trunk: keras.Model) -> np.ndarray:
        return apply(trunk, inputs)

    def empty(self) -> np.ndarray:
        return objects([])

    def restored(self, stored: np.ndarray) -> np.ndarray:
        return as_photos(stored)

    def trained_backbone(self) -> keras.Model:
        return self.backbone.unfrozen()

    def augmentations(self, names: Sequence[str]) -> Sequence[str]:
        return FOR_PHOTOS if list(names) == ["auto"] else names


def space_of(
    preprocessing: Preprocessing,
    backbone: Backbone | None,
    local_contrast: bool,
    on_pixels: bool,
    depths: DepthWeights | None,
    is_whitened: bool,
) -> InputSpace:
    if backbone is None:
        return (ContrastSpace if local_contrast else InputSpace)(preprocessing)
    if on_pixels:
        return AdoptedPixelSpace(preprocessing, backbone)
    if backbone.finetuned:
        return PhotoSpace(preprocessing, backbone)
    return FeatureSpace(preprocessing, backbone, depths, is_whitened)
