import keras
import numpy as np
import pytest
import tensorflow as tf

from cidatf import TrainingError
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.paper import PaperUpgrade
from cidatf.learn.training.round_robin import RoundRobin, Update
from cidatf.learn.training.stages import Schedule, Session, Stage
from cidatf.model.folder import ModelFolder
from cidatf.model.networks.layers import batch_norm
from cidatf.recipes import Training, paper
from tests.support import digits


def scalar_network():
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    return keras.Sequential([keras.Input((1,)), layer])


def run(updates, rounds=3):
    data = {"x": np.ones((rounds, 1), np.float32)}
    Session().run(Stage("test", Schedule(2, rounds), lambda epoch, rng: data, updates))


def test_updates_alternate_and_each_step_runs_only_its_own_loss():
    network, calls = scalar_network(), tf.Variable([0, 0])

    def pull(index, goal):
        def losses(batch):
            calls.assign_add(np.eye(2, dtype=np.int32)[index])
            return {f"to_{goal}": tf.reduce_sum((network(batch["x"]) - goal) ** 2)}

        return losses

    run(
        [
            Update(pull(0, 0), [network], keras.optimizers.SGD(0.1)),
            Update(pull(1, 4), [network], keras.optimizers.SGD(0.1), {"to_4": 2.0}),
        ]
    )
    weight = 1.0
    for _ in range(6):
        weight -= 0.1 * 2 * weight
        weight -= 0.1 * 4 * (weight - 4)
    assert network.get_weights()[0].item() == pytest.approx(weight, 1e-5)
    assert calls.numpy().tolist() == [6, 6]


def test_a_non_finite_loss_stops_training():
    network = scalar_network()
    update = Update(
        lambda b: {"ratio": tf.reduce_sum(network(b["x"])) / 0}, [network], keras.optimizers.SGD()
    )
    with pytest.raises(TrainingError, match="ratio became inf"):
        run([update])


def test_the_papers_five_losses_train_what_algorithm_4_says(base):
    target = Target.of(digits("0123", each=10)[0], digits("3", each=1)[0], np.array([3]), ("3",))
    job = PaperUpgrade(ModelFolder(base).model(), target, paper(False), Session(effort=0.01))
    stage = job.stage()
    data = stage.prepare(0, np.random.default_rng(0))
    batch = {k: tf.constant(v) for k, v in data.items() if isinstance(v, np.ndarray)}
    batch |= {name: tf.cast(batch[name], tf.float32) for name in stage.augment}
    parts = {
        "f_t": job.encoder,
        "f_e": job.to_target_space,
        "f_d": job.to_source_space,
        "g_t": job.new_head,
        "g_s": job.head.get_layer("head0"),
    }

    def snapshot():
        return {n: np.concatenate([w.ravel() for w in p.get_weights()]) for n, p in parts.items()}

    trainer, changed = RoundRobin(stage.updates), {}
    for turn in range(5):
        trainer.turn, before = turn, snapshot()
        loss, *_ = trainer.train_step(batch)
        changed[loss] = {n for n, after in snapshot().items() if (after != before[n]).any()}
    assert changed == {
        "L_r1": {"f_e", "f_d", "g_t"},
        "L_r2": {"f_e", "f_d"},
        "L_c": {"f_t", "g_t"},
        "L_a1": {"f_t"},
        "L_a2": {"f_e", "f_t"},
    }
    assert len({id(update.optimizer) for update in stage.updates}) == 5


def test_the_fused_adam_is_keras_adam_and_slower_on_a_backbone():
    networks = [scalar_network() for _ in range(3)]
    networks[2].weights[0].pretrained, networks[2].weights[0].most_rate = True, 1e-5
    constant = Training(1, (3, 3), 1, 0.1, decays=False), Schedule(1, 3)
    optimizers = [keras.optimizers.Adam(0.1), Session().adam(*constant), Session().adam(*constant)]
    for network, optimizer in zip(networks, optimizers, strict=True):
        for gradient in (1.0, -3.0, 0.5):
            optimizer.apply([tf.constant([[gradient]])], network.weights)
    stock, fused, pretrained = (network.get_weights()[0].item() - 1 for network in networks)
    assert fused == pytest.approx(stock, rel=1e-4)
    assert pretrained == pytest.approx(stock * 1e-4, rel=0.1)


@pytest.mark.parametrize("channels", [6, 8])
def test_the_quick_batch_norm_is_keras_batch_norm(channels):
    rng = np.random.default_rng(0)
    maps, upstream = tf.unstack(rng.normal(1, 2, (2, 16, 9, 7, channels)).astype("f4"))
    weights = rng.uniform(0.5, 2, (4, channels))

    def behaviour(layer):
        layer.build(maps.shape)
        layer.set_weights(list(weights))
        with tf.GradientTape() as tape:
            tape.watch(maps)
            outputs = layer(maps, training=True)
        gradients = tape.gradient(outputs, [maps, *layer.trainable_weights], upstream)
        return [outputs, *gradients, *layer.get_weights(), layer(maps)]

    stock = keras.layers.BatchNormalization(momentum=0.9)
    for ours, theirs in zip(behaviour(batch_norm("quick")), behaviour(stock), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
