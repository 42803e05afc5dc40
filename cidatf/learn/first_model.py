"""Source training, for CIDA and F2L alike."""

from typing import Any

import numpy as np

from cidatf.checks.check import Observations
from cidatf.checks.labeled import SOURCE
from cidatf.commands.job import Job
from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Labeled
from cidatf.learn.cida.foresight import foresight_stages
from cidatf.learn.confidence import calibrated_by_labels
from cidatf.learn.inputs.source import Source
from cidatf.learn.profiling import profiled
from cidatf.learn.training.stages import Session
from cidatf.learn.training.supervised import supervised_stage
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.recipes import CALIBRATION, SourceRecipe


def train_source(
    classifier: Classifier,
    source: Labeled,
    typical: np.ndarray,
    recipe: SourceRecipe,
    session: Session,
) -> Model:
    """Trains a fresh classifier on distinct labeled images, and sums them up as Gaussians."""
    augmentation = (Augmentation.named if recipe.augments else Augmentation.asked_for)(
        session.augment
    )
    name = "source warm-up" if recipe.foresight else "source"
    session.run(supervised_stage(name, classifier, source, recipe.training, augmentation, session))
    if recipe.foresight:
        for stage in foresight_stages(classifier, source, recipe.foresight, augmentation, session):
            session.run(stage)
    images, labels = source
    rows = session.source_sample(len(labels), recipe.summary_images)
    prototypes = Prototypes.of(classifier, images[rows], labels[rows])
    rng = session.rng("source sketches")
    replay = ReplayGaussians.fit(classifier.embed(images), labels, rng, labeled=True)
    return Model.calibrated(classifier, prototypes, replay, typical)


def first_model(job: Job, source: Source, texts: np.ndarray | None) -> tuple[Model, dict[str, Any]]:
    """Trains and judges the source model. Returns it with its metrics."""
    job.say(source.describe())
    rng = job.session.rng("source networks")
    classifier = Classifier(source.architecture, rng, job.config.precision)
    model = train_source(
        classifier, source.labeled, source.typical_images, job.recipe.source, job.session
    ).with_texts(texts)
    if source.is_imagined:
        return model, {"images": 0, "held_out_images": 0, "held_out_accuracy": None}
    held_out = source.held_out.labeled_by(model.class_names)
    model = profiled(model, source.train.images, job.session.rng("source profile"))
    if len(source.held_out) >= CALIBRATION.fewest_images:
        model = calibrated_by_labels(model, held_out)
    seen = Observations(model, model, held_out=held_out)
    job.judge([SOURCE], seen)
    if seen.held_out_accuracy is None:
        job.say("The source is too small to hold images out, so its accuracy is unknown.")
    else:
        job.say(f"Accuracy on the held-out source images: {seen.held_out_accuracy:.1%}")
    counts = {"images": len(source.train), "held_out_images": len(source.held_out)}
    return model, {**counts, "held_out_accuracy": seen.held_out_accuracy}
