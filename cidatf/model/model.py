"""A model: a predictor, and the memory that lets it learn more without its training data."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cidatf.features.spaces import InputSpace
from cidatf.model.classifier import Classifier
from cidatf.model.migrations import Arrays
from cidatf.model.predictor import Predictor
from cidatf.model.profiles import Profile, profiles_of_arrays
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.model.unknown import UnknownScore
from cidatf.recipes import UNKNOWN


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """Labeled images as (N, D) features, with their classes and the numbers of their groups."""

    features: np.ndarray
    labels: np.ndarray
    groups: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.features[rows], self.labels[rows], self.groups[rows])

    def regrouped(self, columns: np.ndarray) -> "Examples":
        whole = dataclasses.replace(self, labels=columns[self.labels])
        return whole.take(whole.labels >= 0)


@dataclasses.dataclass(frozen=True, eq=False)
class Memory:
    """What later runs need.

    Attributes:
        texts: (classes, D) names or descriptions. A row of zeros has yet to be embedded.
        marks: Of every image that its lineage was trained on with a label.
        examples: Of a model that knows good parts, which each upgrade fits anew.
    """

    prototypes: Prototypes
    replay: ReplayGaussians
    texts: np.ndarray | None = None
    profiles: tuple[Profile, ...] = ()
    marks: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint64))
    examples: Examples | None = None

    @classmethod
    def of_arrays(cls, part: Callable[[str], Arrays], replay: str, marks: np.ndarray) -> "Memory":
        """`part` gives those of a model's folder by name, and none for one that it lacks."""
        return cls(
            Prototypes(**part("prototypes")),
            ReplayGaussians(**part(replay)),
            part("texts").get("vectors"),
            profiles_of_arrays(part("domains")),
            marks,
            Examples(**examples) if (examples := part("examples")) else None,
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    predictor: Predictor
    memory: Memory

    @classmethod
    def calibrated(
        cls,
        classifier: Classifier,
        prototypes: Prototypes,
        replay: ReplayGaussians,
        typical: np.ndarray | UnknownScore,
        rejects: np.ndarray | None = None,
    ) -> "Model":
        """Sets the unknown threshold on `typical` inputs, or takes it from an earlier score.

        `rejects` are features of images of no class.
        """
        pretrained = classifier.space.pretrained
        anchors = replay.means if pretrained else prototypes.means
        if isinstance(typical, UnknownScore) and not len(typical.anchors):
            unknown = typical
        elif isinstance(typical, UnknownScore):
            # A threshold holds only for the kind of angle that it was set on.
            unknown = UnknownScore.around(anchors, centred=bool(typical.centre.any()))
            unknown = dataclasses.replace(unknown, threshold=typical.threshold)
        else:
            sample = typical[:: -(-len(typical) // UNKNOWN.most_images)]
            probabilities, features = classifier.describe(sample)
            labels = probabilities.argmax(axis=1) if pretrained else None
            unknown = UnknownScore.around(anchors, not pretrained).calibrated(features, labels)
        if rejects is not None and len(rejects):
            unknown = unknown.rejecting(rejects)
        return cls(Predictor(classifier, unknown), Memory(prototypes, replay))

    @property
    def classifier(self) -> Classifier:
        return self.predictor.classifier

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classifier.class_names

    @property
    def space(self) -> InputSpace:
        return self.classifier.space

    @property
    def replayable(self) -> ReplayGaussians:
        """The Gaussians whose samples the encoder can take."""
        replay = self.memory.replay
        return replay if self.space.replayable else replay.only([])

    def remembering(self, **changes: Any) -> "Model":
        """With these parts of its memory replaced."""
        return Model(self.predictor, dataclasses.replace(self.memory, **changes))

    def at_temperature(self, temperature: float) -> "Model":
        return Model(dataclasses.replace(self.predictor, temperature=temperature), self.memory)

    def with_texts(self, texts: np.ndarray | None) -> "Model":
        """Rows past its own classes are left out."""
        return self.remembering(texts=None if texts is None else texts[: len(self.class_names)])

    def with_marks(self, marks: np.ndarray) -> "Model":
        return self.remembering(marks=np.union1d(self.memory.marks, marks))

    def rejects_with(self, child: Classifier, images: np.ndarray | None) -> np.ndarray | None:
        """A child's features of the examples of no class: these images, and this model's own.

        Only a frozen backbone's features outlast training.
        """
        parts = [] if images is None else [child.describe(images)[1]]
        if self.space.cached_backbone and len(self.predictor.unknown.rejects):
            parts.append(self.predictor.unknown.rejects)
        return np.concatenate(parts) if parts else None

    def succeeding(self, parent: "Model") -> "Model":
        """With what the parent has learnt of its domains, until it learns more."""
        is_frozen, past = self.space.cached_backbone is not None, parent.memory
        profiles = tuple(p if is_frozen else p.probed_by(None) for p in past.profiles)
        model = self.at_temperature(parent.predictor.temperature)
        return model.remembering(profiles=profiles, marks=past.marks)

    def regrouping(self, changes: Mapping[str, str | None]) -> tuple[list[str], np.ndarray]:
        """The names after these changes, and each present class's position among them, or -1."""
        names = [changes.get(name, name) for name in self.class_names]
        kept = [name for name in dict.fromkeys(names) if name is not None]
        return kept, np.array([-1 if name is None else kept.index(name) for name in names])

    def regrouped(self, changes: Mapping[str, str | None]) -> "Model":
        """Gives classes other names. Those that then share one are merged, and None retires."""
        (kept, columns), memory, unknown = (
            self.regrouping(changes),
            self.memory,
            self.predictor.unknown,
        )
        model = Model.calibrated(
            self.classifier.regrouped(kept, columns),
            memory.prototypes.regrouped(columns),
            memory.replay.regrouped(columns),
            unknown,
            unknown.rejects,
        )
        if not self.space.pretrained:
            # The mean of a merged class may lie between its parts, where no image does.
            owners = self.classifier.head(unknown.anchors).numpy()[:, :-1].argmax(axis=1)
            if (is_kept := columns[owners] >= 0).any():
                parts = dataclasses.replace(unknown, anchors=unknown.anchors[is_kept])
                model = Model(Predictor(model.classifier, parts), model.memory)
        texts = memory.texts
        if texts is not None:
            # A vector is the meaning of a name, and so follows the name, not the class.
            meanings = dict(zip(self.class_names, texts, strict=True))
            texts = np.stack([meanings.get(name, np.zeros_like(texts[0])) for name in kept])
        profiles = tuple(profile.regrouped(columns) for profile in memory.profiles)
        model = model.at_temperature(self.predictor.temperature)
        examples = memory.examples and memory.examples.regrouped(columns)
        return model.remembering(
            texts=texts, profiles=profiles, marks=memory.marks, examples=examples
        )
