"""Runs `cida` and `f2l` with any --method: cidatf's, a baseline, or a researcher's own."""

import functools

from cidatf import plugins, recipes
from cidatf.commands.cida import run_cida
from cidatf.commands.f2l import run_follow
from cidatf.config.learning import CidaConfig, FollowConfig
from cidatf.data.domain import Labeled
from cidatf.learn.f2l.alignment import Align, alignment_named
from cidatf.learn.upgrade import UpgradeMethod
from cidatf.recipes import SpecialistRecipe
from cidatf.research.baselines import linear, open_set, own_method
from cidatf.research.baselines.bobu import with_replay
from cidatf.research.baselines.grcl import grcl_stage
from cidatf.research.baselines.supervised import supervised_specialist
from cidatf.results import Run


def run_upgrade_method(config: CidaConfig) -> Run:
    return run_cida(config, None if config.method == "cida" else _upgrade_method(config.method))


def run_follow_method(config: FollowConfig) -> Run:
    return run_follow(config, alignment_of)


def _upgrade_method(name: str) -> UpgradeMethod:
    if name in recipes.OPEN_SET:
        return functools.partial(open_set.upgrade, name)
    if name in linear.FITS:
        return functools.partial(linear.upgrade, name)
    return functools.partial(own_method.upgrade, plugins.load("method", name))


def alignment_of(recipe: SpecialistRecipe, source: Labeled | None) -> Align | None:
    """`source` holds the source's images and labels, which GRCL alone needs."""
    if recipe.alignment is None:
        return None
    known: dict[str, Align] = {"supervised": supervised_specialist}
    if source:
        known["grcl"] = functools.partial(grcl_stage, source)
    align = known.get(recipe.alignment) or alignment_named(recipe.alignment)
    if (weight := recipe.replay_weight) is None:
        return align
    return lambda job: with_replay(align(job), job, weight)
