"""From a run's flags to its recipe."""

import dataclasses
from typing import Any

from cidatf import recipes
from cidatf.config.learning import CidaConfig, FollowConfig, RunConfig
from cidatf.model.architecture import Architecture
from cidatf.recipes import Recipe, SpecialistRecipe


def uses_depths(config: RunConfig) -> bool:
    """Of a first model, whose architecture is settled before the rest of its recipe."""
    if config.recipe == "paper":
        return recipes.paper(pretrained=True).source.uses_depths
    ablations = config.of_source_training if isinstance(config, CidaConfig) else []
    return recipes.without(recipes.tuned(pretrained=True), ablations).source.uses_depths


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
