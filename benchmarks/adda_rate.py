"""Prints the target images a second of ADDA on LeNet-5, in `cidatf` or in `adapt`."""

import sys
import time
from typing import Any

import numpy as np

_BATCH, _STEPS = 128, 100


def main(package: str) -> None:
    if package == "cidatf":
        from cidatf.runtime import start_tensorflow

        start_tensorflow()
    import keras

    from cidatf.data.augmentation import Augmentation
    from cidatf.data.preprocessing import Preprocessing
    from cidatf.f2l.adversarial import build_discriminator
    from cidatf.f2l.alignment import ALIGNMENTS, Adaptation
    from cidatf.f2l.state import State
    from cidatf.networks.classifier import Architecture, Classifier
    from cidatf.networks.heads import Level
    from cidatf.networks.layers import apply
    from cidatf.training.stages import Monitor, Schedule, Session

    rng, ends = np.random.default_rng(0), []
    source, target = rng.integers(256, size=(2, _STEPS * _BATCH, 28, 28, 1), dtype=np.uint8)
    classifier = Classifier(Architecture(("0", "1"), Preprocessing(28, 1), "lenet5", (Level(2),)))
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.monotonic()))

    class Clocked(Monitor):
        def callbacks(self, *_: Any) -> list[keras.callbacks.Callback]:
            return [clock]

    class ThreeEpochs(Session):
        def schedule(self, *_: Any, **__: Any) -> Schedule:
            return Schedule(3, _STEPS)

    if package == "cidatf":
        session, unused = ThreeEpochs(monitor=Clocked()), Any
        features = apply(classifier.encoder, source[:5000])
        state = State(unused, classifier, unused, features, unused, [], 1)  # type: ignore[arg-type]
        job = Adaptation("adda", state, classifier, target, Augmentation(()), session)
        session.run(ALIGNMENTS["adda"](job))
    else:
        from adapt.feature_based import ADDA

        critic = keras.Sequential(
            [build_discriminator(classifier, rng), keras.layers.Activation("sigmoid")]
        )
        networks = classifier.encoder, classifier.head, critic
        adda = ADDA(
            *networks, pretrain=False, loss="mse", optimizer=keras.optimizers.Adam(), copy=False
        )
        data = source.astype("f4"), np.zeros((len(source), 3), "f4"), target.astype("f4")
        adda.fit(*data, epochs=3, batch_size=_BATCH, callbacks=[clock], verbose=0)
    # The first epoch holds the tracing.
    print(2 * _STEPS * _BATCH / (ends[2] - ends[0]))


if __name__ == "__main__":
    main(sys.argv[1])
