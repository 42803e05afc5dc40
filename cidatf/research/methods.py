"""From a run's flags to its recipe, and to the code that carries it out."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from cidatf import plugins, recipes
from cidatf.config import CidaConfig, FollowConfig
from cidatf.data.domain import Labeled
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida import paper, tuned
from cidatf.learn.cida.upgrade import Upgraded
from cidatf.learn.f2l.alignment import ALIGNMENTS, Align, by_distance
from cidatf.learn.training.stages import Session
from cidatf.model.architecture import Architecture
from cidatf.model.model import Model
from cidatf.recipes import Recipe, SpecialistRecipe
from cidatf.research.baselines import linear, open_set, own_method
from cidatf.research.baselines.bobu import with_replay
from cidatf.research.baselines.grcl import grcl_stage
from cidatf.research.baselines.supervised import supervised_specialist

UpgradeMethod = Callable[[Model, Target, Recipe[Any], Session], Upgraded]


def upgrade_recipe(config: CidaConfig, architecture: Architecture) -> Recipe[Any]:
    pretrained, backbone = architecture.space.pretrained, architecture.backbone
    kinds = ["text"] if backbone and backbone.reads_text else []
    config.check_ingredients("backbone" if pretrained else "from scratch", *kinds)
    recipe: Recipe[Any] = (recipes.paper if config.recipe == "paper" else recipes.tuned)(pretrained)
    if config.method in recipes.OPEN_SET:
        recipe = recipes.without(recipe, config.of_source_training)
        recipe = dataclasses.replace(recipe, adapt=recipes.OPEN_SET[config.method][pretrained])
    given = {
        "labeler.confident_share": config.confident_share,
        "adapt.threshold": config.threshold,
        "adapt.oracle_share": config.oracle_share,
    }
    changes = {name: value for name, value in given.items() if value is not None}
    return recipes.changed(recipes.without(recipe, config.without), changes)


def upgrade_method(config: CidaConfig) -> UpgradeMethod:
    if config.method == "cida":
        return paper.upgrade if config.recipe == "paper" else tuned.upgrade
    if config.method in recipes.OPEN_SET:
        return functools.partial(open_set.upgrade, config.method)
    if config.method in linear.FITS:
        return functools.partial(linear.upgrade, config.method)
    return functools.partial(own_method.upgrade, plugins.load("method", config.method))


def follow_recipe(config: FollowConfig, pretrained: bool) -> Recipe[SpecialistRecipe]:
    method, chosen, is_tuned = (
        config.method,
        config.chosen_alignment(pretrained),
        config.recipe == "tuned",
    )
    alignment = config.extra_labels or {"grcl": "grcl", "source_only": None}.get(method, chosen)
    memory_sizes: dict[str, int | None] = {"supervised_generalist": None}
    memory_sizes |= dict.fromkeys(("f2l", "bobu", "grcl"), config.memory_size)
    adapt = SpecialistRecipe(
        alignment,
        recipes.ALIGNMENT_TRAINING.get(alignment or "", recipes.DISTANCE),
        starts_from=config.specialist_init,
        replay_weight=config.bobu_lambda if method == "bobu" else None,
        holds_out=config.holds_out_memory,
        memory_size=memory_sizes.get(method, 0),
        memory_cap=config.memory_cap,
    )
    if not is_tuned or config.extra_labels:
        adapt = dataclasses.replace(adapt, disputed_from=None)
    distils = method in ("f2l", "supervised_generalist")
    return Recipe(
        recipes.F2L_SOURCE,
        recipes.MixtureLabeler() if alignment == "class_means" else recipes.F2L_GRAPH_LABELER,
        adapt,
        (recipes.DistillRecipe() if is_tuned else recipes.PAPER_DISTILL) if distils else None,
    )


def alignment_of(recipe: SpecialistRecipe, source: Labeled | None) -> Align | None:
    """`source` holds the source's images and labels, which GRCL alone needs."""
    if recipe.alignment is None:
        return None
    known: dict[str, Align] = {**ALIGNMENTS, "supervised": supervised_specialist}
    if source:
        known["grcl"] = functools.partial(grcl_stage, source)
    align = known.get(recipe.alignment) or by_distance(plugins.load("alignment", recipe.alignment))
    if (weight := recipe.replay_weight) is None:
        return align
    return lambda job: with_replay(align(job), job, weight)
