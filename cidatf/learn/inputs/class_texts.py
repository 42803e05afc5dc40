"""From class names and --descriptions to vectors in a backbone's space."""

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from cidatf.config.learning import CidaConfig
from cidatf.config.shared import ReadingConfig
from cidatf.config.using import DiscoverConfig
from cidatf.data.descriptions import in_words, read_descriptions
from cidatf.data.names import respelled
from cidatf.errors import InputError, warn
from cidatf.features import siglip
from cidatf.features.backbones import Backbone
from cidatf.features.cache import FeatureCache
from cidatf.features.hub import Snapshot
from cidatf.learn.labeling.graph import unit
from cidatf.model.architecture import Architecture
from cidatf.recipes import NAMES

Described = Mapping[str, Sequence[str]]


def given_descriptions(config: CidaConfig | DiscoverConfig, known: Sequence[str]) -> Described:
    if config.descriptions is None:
        return {}
    given = read_descriptions(config.descriptions, config.data_dir)
    described: dict[str, list[str]] = defaultdict(list)
    for name, texts in zip(respelled(given, config.renames, known), given.values(), strict=True):
        described[name] += texts
    return dict(described)


def require_text(architecture: Architecture, wanted_by: str) -> None:
    backbone = architecture.space.cached_backbone
    if not backbone or not backbone.reads_text:
        raise InputError(
            f"{wanted_by} needs a frozen backbone that reads text, and this model has the "
            f"{architecture.describe()}; "
            "train a first model with --backbone=siglip, or give --shots"
        )


def class_texts(
    config: ReadingConfig,
    architecture: Architecture,
    class_names: Sequence[str],
    described: Described,
    stored: np.ndarray | None = None,
) -> np.ndarray | None:
    """(classes, D) unit vectors, or None for a model that reads no text.

    The first classes keep their `stored` vectors unless they are described anew.
    """
    backbone = architecture.backbone
    if not backbone or not backbone.reads_text:
        return None
    vectors = np.zeros((len(class_names), backbone.last_width), np.float32)
    if stored is not None:
        vectors[: len(stored)] = stored
    prompts = {
        row: [p.format(t) for t in described.get(name, [in_words(name)]) for p in NAMES.prompts]
        for row, name in enumerate(class_names)
        if name in described or not vectors[row].any()
    }
    wanted = [text for texts in prompts.values() for text in texts]
    try:
        embedded = _embedded(backbone, config, wanted)
    except InputError as error:
        if described:
            raise InputError(f"--descriptions: {error}") from error
        warn(f"going on without the meaning of the new class names: {error}")
        return vectors
    for row, texts in prompts.items():
        vectors[row] = unit(np.array([embedded[text] for text in texts], np.float32).sum(axis=0))
    return vectors


def _embedded(
    backbone: Backbone, config: ReadingConfig, texts: Sequence[str]
) -> dict[str, np.ndarray]:
    cache = FeatureCache(config.cache_dir, dataclasses.replace(backbone, width=backbone.last_width))
    snapshot = Snapshot.of(backbone.name, backbone.revision)
    assert snapshot is not None
    keys = {text: hashlib.sha256(b"text " + text.encode()).digest() for text in texts}
    while (vectors := cache.read(list(keys.values()))) is None:
        lost = cache.missing(list(keys.values()))
        missing = [text for text in keys if keys[text] in lost]
        cache.add([keys[text] for text in missing], siglip.embed_texts(snapshot, missing))
    return dict(zip(keys, vectors, strict=True))
