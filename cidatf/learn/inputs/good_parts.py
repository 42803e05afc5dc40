"""What a model of good parts needs, and what cannot be done with one."""

from collections.abc import Sequence

from cidatf.config.learning import CidaConfig, RunConfig
from cidatf.config.values import FROM_SCRATCH
from cidatf.data.domain import Domain
from cidatf.data.groups import groups_of
from cidatf.data.photos import distinct
from cidatf.errors import InputError, some, warn
from cidatf.learn.labeling.good_parts import odd_ones
from cidatf.model.architecture import Architecture
from cidatf.recipes import GOOD_PARTS


def require_frozen_backbone(config: RunConfig, source: Domain, names: Sequence[str]) -> None:
    if not isinstance(config, CidaConfig) or (config.method, config.recipe) != ("cida", "tuned"):
        raise InputError(f"{source.origin} needs two classes or more, and has {some(names)}")
    if config.backbone in FROM_SCRATCH or config.finetune:
        raise InputError(
            f"{source.origin} has one class, {some(names)}. A model of good parts alone needs a "
            "frozen, pretrained --backbone; any other needs two classes or more"
        )
    require_enough(source, len(source))


def require_enough(good: Domain, count: int) -> None:
    if count < GOOD_PARTS.fewest:
        raise InputError(
            f"{good.origin} needs two classes or more, or at least {GOOD_PARTS.fewest} good parts "
            f"of one. It has {count}"
        )


def without_odd_ones(good: Domain, architecture: Architecture) -> Domain:
    """Of prepared images. A black frame, a mask or a defect would let other defects pass."""
    assert architecture.backbone is not None
    rows, places = distinct(good.images)
    blocks = architecture.backbone.blocks if architecture.depths else good.images.shape[1:]
    is_odd = odd_ones(good.images[rows], groups_of(good)[rows], blocks)[places]
    if is_odd.any():
        warn(
            f"{good.origin}: {is_odd.sum():,} images are far from the other good parts, and are "
            f"left out: {some(good.ids[is_odd], 100)}"
        )
    return good.take(~is_odd)


def check_upgrade(config: CidaConfig, class_names: Sequence[str], shots: Domain | None) -> None:
    if (config.method, config.recipe) != ("cida", "tuned") or config.without or config.descriptions:
        raise InputError("a model of good parts learns from --shots, by the default method alone")
    if len(class_names) == 1 and not shots:
        raise InputError(
            f"the model knows only {some(class_names)}, and unlabeled images may hold defects. "
            "Give --shots, which `cidatf review` picks; for another line, give its good parts as "
            "--source"
        )


def refuse(architecture: Architecture, command: str) -> None:
    if architecture.knows_good_parts:
        raise InputError(
            f"--model started from good parts alone, and `{command}` would lose its sense for "
            "defects that no label has shown. Upgrade it by `cidatf cida`. For a small model, "
            "start it with --backbone=mobilenet"
        )
