"""From a run's flags to its recipe."""

import dataclasses
from typing import Any

from cidatf import recipes
from cidatf.config.learning import CidaConfig, FollowConfig, RunConfig
from cidatf.model.architecture import Architecture
from cidatf.recipes import Recipe, SourceRecipe, SpecialistRecipe


def source_recipe(config: RunConfig, pretrained: bool) -> SourceRecipe:
    """A first model's architecture is settled by this, before the rest of its recipe."""
    if isinstance(config, CidaConfig):
        whole: Recipe[Any] = (recipes.paper if config.recipe == "paper" else recipes.tuned)(
            pretrained
        )
        return recipes.without(whole, config.of_source_training).source
    if config.uses_default_learner:
        return recipes.tuned(pretrained).source
    return dataclasses.replace(recipes.F2L_SOURCE, uses_depths=config.recipe != "paper")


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


def follow_recipe(config: FollowConfig, pretrained: bool) -> Recipe[Any]:
    if config.uses_default_learner:
        return recipes.tuned(pretrained)
    method, chosen = config.method, config.chosen_alignment(pretrained)
    alignment = config.extra_labels or {"grcl": "grcl", "source_only": None}.get(method, chosen)
    memory_sizes: dict[str, int | None] = {"supervised_generalist": None}
    memory_sizes |= dict.fromkeys(
        ("f2l", "bobu", "grcl"), config.memory_size or recipes.MEMORY_SIZE
    )
    adapt = SpecialistRecipe(
        alignment,
        recipes.ALIGNMENT_TRAINING.get(alignment or "", recipes.DISTANCE),
        starts_from=config.specialist_init,
        replay_weight=config.bobu_lambda if method == "bobu" else None,
        holds_out=config.holds_out_memory,
        memory_size=memory_sizes.get(method, 0),
        memory_cap=config.memory_cap or recipes.MEMORY_CAP,
    )
    if config.recipe != "tuned" or config.extra_labels:
        adapt = dataclasses.replace(adapt, disputed_from=None)
    distill = recipes.DistillRecipe() if config.recipe == "tuned" else recipes.PAPER_DISTILL
    distils = method in ("f2l", "supervised_generalist")
    return Recipe(
        recipes.F2L_SOURCE,
        recipes.MixtureLabeler()
        if alignment == "class_means"
        else recipes.GraphLabeler().untrained(),
        adapt,
        distill if distils else None,
    )
