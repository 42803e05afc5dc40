"""A first model from good parts alone, and its upgrades, which learn the defects as classes."""

import dataclasses

import numpy as np

from cidatf.data.domain import Domain
from cidatf.data.groups import groups_of
from cidatf.data.photos import distinct, is_among, marks_of
from cidatf.errors import InputError, some
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.inputs.source import Source
from cidatf.learn.labeling.good_parts import EVEN, Fit, fit
from cidatf.learn.profiling import profiled
from cidatf.model.architecture import Architecture
from cidatf.model.classifier import Classifier
from cidatf.model.model import Examples, Model
from cidatf.model.networks.heads import Level
from cidatf.model.predictor import Predictor
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.model.unknown import UnknownScore
from cidatf.recipes import GOOD_PARTS


def from_good_parts(source: Source, rng: np.random.Generator) -> Model:
    examples = _examples(source.train, source.architecture.class_names)
    model = _fitted(source.architecture, examples, examples.features[:0], rng)
    return profiled(model, source.train.images, rng).with_marks(source.marks)


def with_defects(
    parent: Model, names: tuple[str, ...], data: Lesson, rng: np.random.Generator
) -> Model:
    """Fitted anew to all labels that its lineage was given, so it forgets none of them."""
    examples, shots = parent.memory.examples, data.typed
    assert examples is not None
    if shots:
        # A new label outranks an old one of the same image.
        old, new = (
            examples.take(~is_among(examples.features, shots.images)),
            _examples(shots, names),
        )
        new = dataclasses.replace(new, groups=new.groups + examples.groups.max() + 1)
        examples = Examples(
            *map(np.concatenate, zip(vars(old).values(), vars(new).values(), strict=True))
        )
    if emptied := [name for label, name in enumerate(names) if label not in examples.labels]:
        raise InputError(
            f"--shots gives every example of {some(emptied)} another class. Give a new shot of it, "
            "or first retire or merge it by `cidatf edit`"
        )
    pool = data.unlabeled.images[distinct(data.unlabeled.images)[0]] if data.unlabeled else None
    unlabeled = examples.features[:0] if pool is None else pool[~is_among(pool, examples.features)]
    levels = (Level(len(names)),)
    architecture = dataclasses.replace(
        parent.classifier.architecture, class_names=names, levels=levels
    )
    rejects = [*parent.predictor.unknown.rejects, *(data.rejects.images if data.rejects else ())]
    model = _fitted(architecture, examples, unlabeled, rng, np.array(rejects)).succeeding(parent)
    model = model if pool is None else profiled(model, pool, rng)
    return model.with_marks(marks_of(shots)) if shots else model


def _examples(labeled: Domain, class_names: tuple[str, ...]) -> Examples:
    labeled = labeled.take(distinct(labeled.images)[0])
    return Examples(*labeled.labeled_by(class_names), groups_of(labeled))


def _fitted(
    architecture: Architecture,
    examples: Examples,
    unlabeled: np.ndarray,
    rng: np.random.Generator,
    rejects: np.ndarray | None = None,
) -> Model:
    order = rng.permutation(len(examples.labels))
    kept = (
        order[examples.labels[order] == c][: GOOD_PARTS.most_a_class] for c in set(examples.labels)
    )
    examples = examples.take(np.sort(np.concatenate([*kept])))
    features, labels, groups = vars(examples).values()
    assert architecture.backbone is not None
    blocks = architecture.backbone.blocks if architecture.depths else features.shape[1:]
    classifier = _classifier(architecture, fit(features, labels, groups, unlabeled, blocks))
    memory = (
        Prototypes.of(classifier, features, labels),
        ReplayGaussians.fit(features, labels, rng, labeled=True),
    )
    if len(architecture.class_names) == 1:
        model = Model.calibrated(classifier, *memory, UnknownScore(threshold=np.array(EVEN, "f4")))
    else:
        model = Model.calibrated(
            classifier, *memory, np.concatenate([features, unlabeled]), rejects
        )
        # The distance judges whether a part is good. This score must not stop more of those.
        unknown = model.predictor.unknown
        scores = unknown(features[labels == 0]).numpy()
        threshold = np.maximum(unknown.threshold, scores[scores < 1].max(initial=0))
        unknown = dataclasses.replace(unknown, threshold=np.array(threshold, "f4"))
        model = Model(Predictor(classifier, unknown), model.memory)
    return model.remembering(examples=examples)


def _classifier(architecture: Architecture, fitted: Fit) -> Classifier:
    classifier, gaussian = Classifier(architecture), fitted.gaussian
    standard = classifier.encoder.get_layer("standard")
    ones = np.ones_like(gaussian.mean)
    standard.set_weights([gaussian.factor, 0 * ones, gaussian.mean, ones - standard.epsilon])
    own = {"axes.kernel": gaussian.axes, "scores.kernel": fitted.kernel, "scores.bias": fitted.bias}
    own |= {"level0_out.kernel": fitted.head, "level0_out.bias": fitted.offsets}
    return classifier.assign(classifier.weights() | own)
