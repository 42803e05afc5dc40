"""ADDA (Tzeng et al. 2017): a discriminator, and the model that trains it against an encoder."""

import keras
import numpy as np
import tensorflow as tf

from cidatf.learn.training.round_robin import Batch, Losses, RoundRobin
from cidatf.model.classifier import Classifier
from cidatf.model.networks.discriminator import discriminator


def build_discriminator(classifier: Classifier, rng: np.random.Generator) -> keras.Model:
    """Appendices A.1 and A.6: two wide normalised layers go with a projection, else three."""
    wide = classifier.architecture.encoder.endswith("projection")
    hidden = (1024, 1024) if wide else (120, 120, 120)
    return discriminator(classifier.width, "discriminator", rng, hidden=hidden, normalised=wide)


class Adda(RoundRobin):
    """Both players step at once, from one forward pass. Their updates weigh the same losses."""

    @property
    def turns(self) -> int:
        return 1

    def train_step(self, data: Batch) -> Losses:
        with tf.GradientTape(persistent=True) as tape:
            losses = self.updates[0].losses(data)
            totals = [update.total(losses) for update in self.updates]
        gradients = [
            tape.gradient(total, update.variables)
            for total, update in zip(totals, self.updates, strict=True)
        ]
        for gradient, update in zip(gradients, self.updates, strict=True):
            update.optimizer.apply(gradient, update.variables)
        return losses
