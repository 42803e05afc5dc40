"""Prints the target images a second of ADDA on LeNet-5.

python -m benchmarks.adda_rate cidatf | adapt | adapt_on_features
"""

import sys
import time
from typing import Any

import numpy as np

from cidatf.runtime import start_tensorflow

_BATCH, _STEPS, _EPOCHS = 128, 100, 4


def main(package: str) -> None:
    if package == "cidatf":
        start_tensorflow()
    import keras

    from cidatf.config.learning import FollowConfig
    from cidatf.data.augmentation import Augmentation
    from cidatf.data.preprocessing import Preprocessing
    from cidatf.features.forward import apply
    from cidatf.learn.adaptation.target import Target
    from cidatf.learn.f2l.adversarial import build_discriminator
    from cidatf.learn.f2l.alignment import ALIGNMENTS, Adaptation
    from cidatf.learn.f2l.state import State
    from cidatf.learn.inputs.recipe import follow_recipe
    from cidatf.learn.training.stages import Monitor, Schedule, Session
    from cidatf.model.architecture import Architecture
    from cidatf.model.classifier import Classifier
    from cidatf.model.networks.heads import Level
    from cidatf.recipes import changed

    rng, ends = np.random.default_rng(0), []
    source, target = rng.integers(256, size=(2, _STEPS * _BATCH, 28, 28, 1), dtype=np.uint8)
    classifier = Classifier(Architecture(("0", "1"), Preprocessing(28, 1), "lenet5", (Level(2),)))
    features = apply(classifier.encoder, source)
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.monotonic()))

    class Clocked(Monitor):
        def callbacks(self, *_: Any) -> list[keras.callbacks.Callback]:
            return [clock]

    class Fixed(Session):
        def schedule(self, *_: Any, **__: Any) -> Schedule:
            return Schedule(_EPOCHS, _STEPS)

    if package == "cidatf":
        session, unused = Fixed(monitor=Clocked()), Any
        state = State(unused, unused, unused, features, unused, [], 1)  # type: ignore[arg-type]
        recipe = follow_recipe(FollowConfig(source="x", output_dir="x", recipe="paper"), False)
        recipe = changed(recipe, {"adapt.training.batch_size": _BATCH})
        job = Adaptation(
            "adda", state, classifier, Target.unlabeled(target), Augmentation(()), recipe, session
        )
        session.run(ALIGNMENTS["adda"](job))
    else:
        from adapt.feature_based import ADDA

        def stock(layer: keras.Layer) -> keras.Layer:
            is_norm = isinstance(layer, keras.layers.BatchNormalization)
            kind = keras.layers.BatchNormalization if is_norm else type(layer)
            return kind.from_config(layer.get_config())

        encoder = keras.models.clone_model(classifier.encoder, clone_function=stock)
        critic = [build_discriminator(classifier, rng), keras.layers.Activation("sigmoid")]
        # By default it encodes the source anew in each step.
        on_images = package == "adapt"
        options = {"pretrain__epochs": 1} if on_images else {"pretrain": False}
        networks = encoder, classifier.head, keras.Sequential(critic)
        adda = ADDA(*networks, loss="mse", optimizer=keras.optimizers.Adam(), **options)
        known = source.astype("f4") if on_images else features
        data = known, np.zeros((len(source), 3), "f4"), target.astype("f4")
        adda.fit(*data, epochs=_EPOCHS, batch_size=_BATCH, callbacks=[clock], verbose=0)
    # The first epoch holds the tracing.
    print(_STEPS * _BATCH / np.median(np.diff(ends[-_EPOCHS:])))


if __name__ == "__main__":
    main(sys.argv[1])
