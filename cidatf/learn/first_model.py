"""A first model from labeled images, for CIDA and F2L alike."""

import numpy as np

from cidatf.data.augmentation import GREY, Augmentation
from cidatf.data.domain import Labeled
from cidatf.learn.cida.foresight import foresight_stages
from cidatf.learn.confidence import calibrated_by_labels
from cidatf.learn.inputs.source import Source
from cidatf.learn.profiling import profiled
from cidatf.learn.training.least_squares import is_solvable, solve
from cidatf.learn.training.stages import Session
from cidatf.learn.training.supervised import supervised_stage
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.model.networks.encoders import blind_to_colour
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.recipes import CALIBRATION, LEAST_SQUARES, SourceRecipe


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
    (images, labels), training = source, recipe.training
    if GREY in classifier.architecture.augmentations and GREY in augmentation.names:
        blind_to_colour(classifier.encoder)
    if recipe.solves and is_solvable(classifier):
        solve(classifier, [(images, labels, np.ones(len(labels)))])
        training = LEAST_SQUARES.refining
    name = "source warm-up" if recipe.foresight else "source"
    session.run(supervised_stage(name, classifier, source, training, augmentation, session))
    if recipe.foresight:
        for stage in foresight_stages(classifier, source, recipe.foresight, augmentation, session):
            session.run(stage)
    rows = session.source_sample(len(labels), recipe.summary_images)
    prototypes = Prototypes.of(classifier, images[rows], labels[rows])
    rng = session.rng("source sketches")
    replay = ReplayGaussians.fit(classifier.embed(images), labels, rng, labeled=True)
    return Model.calibrated(classifier, prototypes, replay, typical)


def first_model(
    source: Source, recipe: SourceRecipe, session: Session, precision: str = "float32"
) -> Model:
    classifier = Classifier(source.architecture, session.rng("source networks"), precision)
    model = train_source(classifier, source.labeled, source.typical_images, recipe, session)
    if source.is_imagined:
        return model
    model = profiled(model, source.train.images, session.rng("source profile"))
    if len(source.held_out) >= CALIBRATION.fewest_images:
        model = calibrated_by_labels(model, source.held_out.labeled_by(model.class_names))
    return model.with_marks(source.marks)
