"""A first model from a user's classifier, whose answers stay as they are, or from its answers."""

import dataclasses

import numpy as np

from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import objects
from cidatf.features.forward import apply
from cidatf.learn.inputs.source import Source
from cidatf.learn.labeling.evidence import PseudoLabels
from cidatf.learn.labeling.noisy import mended
from cidatf.learn.training.stages import Session
from cidatf.learn.training.supervised import supervised_stage
from cidatf.model.architecture import Architecture
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.model.networks.encoders import after_trunk, reestimate_batch_norm
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.model.unknown import UnknownScore
from cidatf.recipes import ADOPTION, NOISY_SOURCE

# The unknown logit must never win, and must not be so far below as to swamp a smoothed loss.
_UNKNOWN_LOGIT = -5.0
_IMAGINED_SAMPLES = 8


def adopted_model(
    architecture: Architecture, images: np.ndarray | None, imagined: np.ndarray, session: Session
) -> Model:
    """`images` are prepared and distinct. A class that they lack has its `imagined` features."""
    rng, count = session.rng("adoption"), len(architecture.class_names)
    classifier = _passing_logits(Classifier(architecture, rng))
    rest, space = after_trunk(classifier.encoder), architecture.space
    features = imagined if images is None else apply(classifier.trunk, images)
    reestimate_batch_norm(rest, features)
    sure, labels = space.empty(), np.zeros(0, np.int32)
    batches = []
    if images is not None:
        own = PseudoLabels.of_scores(classifier.probabilities(images))
        rows = own.most_confident(ADOPTION.confident_share)
        sure, labels = images[rows], own.labels[rows]
        batches.append((apply(rest, features[rows]), labels))
    if len(unseen := np.setdiff1d(np.arange(count), labels)):
        means = apply(rest, imagined[unseen]).repeat(_IMAGINED_SAMPLES, axis=0)
        spread = ADOPTION.imagined_spread * rng.standard_normal(means.shape)
        batches.append((means + spread, unseen.repeat(_IMAGINED_SAMPLES)))
    prototypes = Prototypes.estimate(batches, count, classifier.width)
    if space.pretrained:
        sure = np.concatenate(
            [classifier.embed(sure), imagined[unseen]] if len(sure) else [imagined]
        )
        labels = np.append(labels, unseen)
    replay = ReplayGaussians.fit(sure, labels, rng, labeled=True)
    if images is None:
        never_unknown = UnknownScore.around(prototypes.means, centred=not space.pretrained)
        return Model.calibrated(classifier, prototypes, replay, never_unknown)
    return Model.calibrated(classifier, prototypes, replay, images)


def _passing_logits(classifier: Classifier) -> Classifier:
    """With a head that gives back the logits among the encoder's features."""
    count, weights = len(classifier.class_names), classifier.weights()
    kernel = np.eye(classifier.width, count + 1, dtype=np.float32) / ADOPTION.encoded_logits
    kernel[:, count] = 0
    bias = np.append(np.zeros(count), _UNKNOWN_LOGIT)
    return classifier.assign(weights | {"level0_out.kernel": kernel, "level0_out.bias": bias})


def with_mended_labels(
    source: Source, given: np.ndarray, session: Session
) -> tuple[Source, list[dict[str, str]]]:
    """Returns it with the corrections.

    Without a backbone, a throwaway network first learns features from the labels as given.
    """
    architecture, (images, labels) = source.architecture, source.labeled
    judge = Classifier(architecture, session.rng("judge"))
    if architecture.space.pretrained:
        features = judge.embed(images)
    else:
        training = NOISY_SOURCE, Augmentation.named(session.augment), session
        session.run(supervised_stage("judge", judge, source.labeled, *training))
        features = apply(judge.encoder, images)
    pseudo = mended(features, given)
    names = objects(architecture.class_names)[pseudo.labels]
    rows = np.sort(pseudo.most_confident(ADOPTION.confident_share))
    train = dataclasses.replace(source.train, labels=names).take(rows)
    corrections = [
        {"path": source.train.ids[n], "was": architecture.class_names[labels[n]], "label": names[n]}
        for n in np.flatnonzero(pseudo.labels != labels)
    ]
    return dataclasses.replace(source, train=train), corrections
