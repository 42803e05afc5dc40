"""An ablation that changed nothing would pass for a result."""

import dataclasses
import itertools

import numpy as np
import pytest

import cidatf
from cidatf import recipes
from cidatf.data.augmentation import Augmentation
from cidatf.features.forward import apply
from cidatf.learn.adaptation.evidence import Observer
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.paper import PaperUpgrade
from cidatf.learn.cida.tuned import TunedUpgrade
from cidatf.learn.first_model import train_source
from cidatf.learn.labeling.labelers import pseudo_label
from cidatf.learn.training.stages import Session
from cidatf.model.classifier import Classifier
from cidatf.model.folder import ModelFolder
from tests.support import QUICK, digits
from tests.textures import textures

# test_depths.py and test_least_squares.py show what these change.
OF_THE_CLASSIFIER = "depths", "least_squares"


class Planner(Session):
    """Trains nothing, and keeps the stages."""

    def run(self, stage):
        self.histories[stage.name] = stage


@pytest.fixture
def parent(photo_base):
    return ModelFolder(photo_base).model()


@pytest.fixture
def target(parent):
    images, labels = parent.memory.replay.sample(40, np.random.default_rng(0))
    return Target.of(images + 1, images[:1], np.array([4], np.int32), ("4",), (images, labels))


def paper(*without):
    return recipes.without(recipes.paper(pretrained=True), without)


def first_batch(stage):
    data = stage.prepare(0, np.random.default_rng(0))
    return {n: v.astype("f4") if v.dtype == "f2" else v for n, v in data.items() if np.ndim(v)}


def losses_of(stage):
    batch = first_batch(stage)
    return {name for update in stage.updates for name in update.losses(batch)}


@pytest.mark.parametrize(
    ("name", "gone"), [("replay", {"L_r1", "L_r2"}), ("L_a2", {"L_a2"}), ("negatives", {"L_n"})]
)
def test_the_papers_upgrade_loses_just_the_named_losses(parent, target, name, gone):
    stage = PaperUpgrade(parent, target, paper(name), Session(effort=0.01)).stage()
    assert losses_of(stage) == {"L_r1", "L_r2", "L_c", "L_n", "L_a1", "L_a2"} - gone


def test_ours_a_never_moves_the_known_guides(parent, target):
    job = PaperUpgrade(parent, target, paper("moving_guides"), Session(effort=0.03))
    job.session.run(job.stage())
    np.testing.assert_array_equal(job.guides()[:4], parent.memory.prototypes.means)


def test_ours_d_replays_the_sources_own_features(parent, target):
    job = PaperUpgrade(parent, target, paper("proxies"), Session(effort=0.01))
    features = apply(parent.classifier.encoder, target.source[0])
    gaps = np.abs(first_batch(job.stage())["proxies"][:, None] - features).max(axis=2)
    assert gaps.min(axis=1).max() < 1e-3


def test_the_source_stage_goes_without_its_negatives_or_its_prototype_loss(parent, target):
    def foresight(*without):
        session = Planner(effort=0.01)
        classifier, recipe = Classifier(parent.classifier.architecture), paper(*without).source
        train_source(classifier, target.source, target.images, recipe, session)
        return session.histories["source foresight"]

    assert losses_of(foresight("L_s1")) == {"L_s2"}
    stage = foresight("negatives")
    assert losses_of(stage) == {"L_s1", "L_s2"} and "negatives" not in first_batch(stage)


def test_the_confident_share_sets_how_many_images_are_trained_on(parent, target):
    few, every = (
        PaperUpgrade(
            parent, target, recipes.changed(paper(), {"labeler.confident_share": share}), Session()
        ).pseudo_label()[2]
        for share in (0.2, 1)
    )
    assert len(few) < len(target.images) / 3 and len(every) == len(target.images)


def test_the_confident_share_grows_to_all_unless_it_is_held(parent, target):
    grown, held = (
        PaperUpgrade(parent, target, paper(*without), Session()).pseudo_label(progress=1)[2]
        for without in ([], ["growth"])
    )
    assert len(held) < len(target.images) / 3 and len(grown) == len(target.images)


def test_tuned_replays_proxies_only_where_a_class_has_no_replay_gaussian(parent, target):
    def losses(model, *without):
        recipe = recipes.without(recipes.tuned(pretrained=True), without)
        job = TunedUpgrade(model, target, recipe.adapt, Session(effort=0.01))
        return losses_of(job.stage(np.arange(5), np.arange(5, dtype=np.int32)))

    assert losses(parent) == {"L_c"}
    sparse = parent.remembering(replay=parent.memory.replay.only([0, 1, 2]))
    assert losses(sparse) == losses(parent, "sketches") == {"L_c", "L_r1", "L_r2"}


def photo_evidence(parent, overlap):
    """Of classes that overlapped by so much in the past too."""
    rng, past = np.random.default_rng(0), parent.memory.replay
    noise = rng.normal(0, overlap * past.means.astype("f4").std(axis=0).mean(), past.axes.shape)
    past = dataclasses.replace(past, axes=noise.astype("f2"))
    parent = parent.remembering(replay=past)
    features = past.only([0, 1, 2]).sample(240, rng)[0].astype("f4")
    features += rng.normal(0, features.std() / 8, features.shape[1])
    target = Target.of(features, features[:1], np.array([4]), ("4",))
    observer = Observer(parent.classifier, parent, Augmentation(()), Session())
    return lambda labeler: observer.evidence(labeler, target)


def test_each_ingredient_of_the_photo_labeller_changes_its_scores_in_its_own_way(parent):
    """Some terms count only among clear clusters, and others only where classes overlap."""
    domains = [photo_evidence(parent, overlap) for overlap in (0.3, 0.5, 0.8)]

    def scores(*without):
        labeler = recipes.without(recipes.tuned(pretrained=True), without).labeler
        return np.array([pseudo_label(labeler, each(labeler)).confidence for each in domains])

    names = [n for n in (*recipes.ABLATIONS["backbone"], "absence") if n not in OF_THE_CLASSIFIER]
    variants = {"all": scores()} | {name: scores(name) for name in names}
    assert np.array_equal(variants["all"], scores())
    for first, second in itertools.combinations(variants, 2):
        assert np.abs(variants[first] - variants[second]).max() > 0.01, (first, second)


def test_the_flag_reaches_both_stages(base):
    data = {"target": digits("0126", each=10), "new_classes": ["6"]}
    run = cidatf.upgrade(base, without=["exploring", "guesses"], output_dir="run", **data, **QUICK)
    assert set(run.metrics["losses"]) <= {"first upgrade", "upgrade"}
    stored = ModelFolder("run").lineage.runs[-1]["recipe_values"]
    assert stored == run.metrics["recipe_values"]
    assert stored["labeler"]["embedding"] is None and stored["labeler"]["finds_absent"]
    options = QUICK | {"recipe": "paper", "backbone": "small", "without": ["L_s1"]}
    losses = cidatf.train(textures(range(2), 5), "source", **options).metrics["losses"]
    assert set(losses["source foresight"][0]) == {"L_s2", "negatives_accepted"}
