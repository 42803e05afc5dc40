"""Each mechanism of the papers' recipes does its work."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import cdist

import cidatf
from cidatf import recipes
from cidatf.config.experiments import TrialConfig
from cidatf.config.learning import CidaConfig, FollowConfig
from cidatf.data.augmentation import Augmentation
from cidatf.features.forward import apply
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.foresight import foresight_stages
from cidatf.learn.cida.paper import PaperUpgrade
from cidatf.learn.f2l.alignment import ALIGNMENTS
from cidatf.learn.inputs.recipe import follow_recipe, upgrade_recipe
from cidatf.learn.training.stages import Schedule, Session
from cidatf.model.folder import ModelFolder
from cidatf.research.baselines.bobu import with_replay
from cidatf.research.baselines.grcl import grcl_stage
from tests.support import QUICK, digits, model_of
from tests.test_ablations import first_batch
from tests.test_sequence_parts import adaptation
from tests.textures import backbone, textures

PAPER = recipes.paper(pretrained=False)


@pytest.fixture(scope="module")
def foresighted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    options = QUICK | {"recipe": "paper", "backbone": "small", "effort": 0.5, "augment": "none"}
    return cidatf.train(digits("01234"), folder, image_size=16, channels=1, **options)


def prepared(model, classes, split="test"):
    images, labels = digits(classes, split)
    return model.space.preprocessing.load(images), labels.astype(np.int32)


def test_the_source_head_rejects_fresh_negatives_and_unseen_classes(foresighted):
    model = model_of(foresighted)

    def rejected(features):
        return np.mean(apply(model.classifier.head, features).argmax(axis=1) == 5)

    known, new = (apply(model.classifier.encoder, prepared(model, c)[0]) for c in ("01234", "5678"))
    assert rejected(model.memory.prototypes.negatives(500, 3, np.random.default_rng(1))[0]) > 0.9
    assert rejected(new) > 0.5 and rejected(known) < 0.15


def test_every_loss_has_a_gradient_on_a_trained_model(foresighted):
    model, session = model_of(foresighted), Session(effort=0.02)
    images, labels = prepared(model, "0123456")
    shots = [np.argmax(labels == new) for new in (5, 6)]
    target = Target.of(images, images[shots], labels[shots], ("5", "6"))
    job = PaperUpgrade(model, target, PAPER, session)
    # f_e and f_d start as the identity, where L_r2 is rightly at its least.
    job.to_target_space.weights[-1].assign_add(0.1 * tf.ones(model.classifier.width))
    source, plain = prepared(model, "01234", "train"), Augmentation(())
    joint, _ = foresight_stages(model.classifier, source, PAPER.source.foresight, plain, session)
    found = {}
    for stage in (joint, job.stage()):
        batch = first_batch(stage)
        for update in stage.updates:
            with tf.GradientTape(persistent=True) as tape:
                losses = update.losses(batch)
            for name, loss in losses.items():
                gradients = [g for g in tape.gradient(loss, update.variables) if g is not None]
                found[name] = float(tf.linalg.global_norm(gradients))
    assert found.keys() == {"L_s1", "L_s2", "L_r1", "L_r2", "L_c", "L_n", "L_a1", "L_a2"}
    assert min(found.values()) > 1e-3


@pytest.mark.slow
def test_the_upgrade_beats_the_source_models_nearest_guide(foresighted):
    model = model_of(foresighted)
    images, labels = prepared(model, "0123456789", "train")
    shots, is_new = [np.argmax(labels == new) for new in range(5, 10)], labels > 4
    features = apply(model.classifier.encoder, images)
    guided = cdist(features, np.vstack([model.memory.prototypes.means, features[shots]])).argmin(
        axis=1
    )
    data = {"target": images, "shots": (images[shots], labels[shots]), "test": (images, labels)}
    options = QUICK | {"recipe": "paper", "effort": 2, "augment": "shift"}
    run = cidatf.upgrade(foresighted, output_dir="run", **data, **options)
    assert run.metrics["test"]["after"]["private"] > np.mean((guided == labels)[is_new]) + 0.05


def test_a_baselines_source_model_has_only_what_its_authors_give_it(base):
    def source(**flags):
        config = CidaConfig(source="", target="", output_dir="x", **flags)
        return upgrade_recipe(config, ModelFolder(base).architecture).source

    assert source(method="dann").training.smoothing == 0 < source(method="shot").training.smoothing
    foresight = source(method="osbp", recipe="paper").foresight
    assert not (foresight.negative_radius or foresight.prototype_loss)


def test_both_halves_of_the_discriminators_input_get_the_same_noise(base):
    job = adaptation(base, digits("012")[0], "adda")
    data = ALIGNMENTS["adda"](job).prepare(0, np.random.default_rng(0))
    clean = job.both_domains(0, np.random.default_rng(0))["source"]
    wanted = job.state.source_features.std(axis=0).mean() / 2
    assert [data["noise"].std(), (data["source"] - clean).std()] == pytest.approx(
        [wanted] * 2, 0.05
    )


def test_adversarial_training_holds_its_rate_and_decays_kernels_alone(base):
    encoder, training = cidatf.load(base).classifier.encoder, recipes.ALIGNMENT_TRAINING["adda"]
    optimizer, before = Session().adam(training, Schedule(1, 100)), encoder.get_weights()
    optimizer.apply([0 * v for v in encoder.trainable_variables], encoder.trainable_variables)
    for old, new in zip(before, encoder.get_weights(), strict=True):
        np.testing.assert_allclose(new, old * (1 - training.learning_rate * (old.ndim > 1)), 1e-5)
    rates = [float(optimizer._learning_rate(step)) / training.learning_rate for step in (69, 99)]
    assert rates == pytest.approx([1, 0], abs=0.02)


def test_on_photos_f2l_has_the_projection_and_discriminator_of_appendix_a6():
    backbone().save("own.keras")
    data = {"source": textures(range(3), 8), "targets": [textures(range(3), 8, style=1)[0]]}
    cidatf.follow(output_dir="run", recipe="paper", backbone="own.keras", **data, **QUICK)
    shapes = [array.shape for array in ModelFolder("run").arrays("discriminator").values()]
    assert [shape for shape in shapes if len(shape) == 2] == [(256, 1024), (1024, 1024), (1024, 1)]


@pytest.mark.parametrize(("kind", "share"), [(FollowConfig, 1), (TrialConfig, 0.9)])
def test_bobu_replays_the_whole_memory_unless_it_is_being_tuned(base, kind, share):
    job = adaptation(base, digits("012")[0], "mmd")
    job.recipe = follow_recipe(kind(source="", output_dir="x", method="bobu"), pretrained=False)
    job.session.effort = 4
    stage = with_replay(ALIGNMENTS["mmd"](job), job, 1)
    replayed = stage.prepare(0, np.random.default_rng(0))["replay"]
    assert len(np.unique(replayed, axis=0)) == share * len(job.state.memory)


def test_grcl_never_meets_its_own_key_as_a_negative_and_leaves_batch_norm_alone(base):
    job = adaptation(base, digits("012")[0], "mmd")
    stage = grcl_stage((job.images, job.classifier.labels(job.images)), job)
    (update,), batch = stage.updates, {n: v[:1] for n, v in first_batch(stage).items()}
    batch |= {"negatives": batch["keys"], "negative_rows": batch["rows"]}
    before = job.classifier.encoder.get_weights()
    assert float(update.losses(batch)["contrastive"]) == 0
    assert all(map(np.array_equal, before, job.classifier.encoder.get_weights()))
    assert batch["keys"].shape[1] == update.networks[1].output.shape[1]
