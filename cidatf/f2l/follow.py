"""Algorithm 1: the source, then for each domain adaptation, memory update and distillation."""

import dataclasses
from collections.abc import Callable

import numpy as np

from cidatf.config import FollowConfig
from cidatf.data.augmentation import Augmentation
from cidatf.f2l.alignment import BATCH, Adaptation
from cidatf.f2l.memory import Memory
from cidatf.f2l.state import State
from cidatf.networks.classifier import Classifier
from cidatf.networks.layers import apply
from cidatf.networks.model import Model
from cidatf.networks.prototypes import Prototypes
from cidatf.networks.sketches import Sketches
from cidatf.training.inversion import learn_inversion
from cidatf.training.stages import Session, Stage
from cidatf.training.supervised import supervised_stage

_SAMPLE = 5000
_RATE, _DECAY = 6e-3, 0.3
_SURE = 0.7
# A generalist that misreads less of a domain than this has more to lose than to learn.
_FULL_PACE = 0.12
_AUGMENTED_A_CLASS = 250


@dataclasses.dataclass(frozen=True)
class Method:
    """How a domain is taken in.

    Attributes:
        align: Makes the stage that adapts the specialist, if it adapts.
        remembers: Whether images enter the memory.
        distils: Whether a generalist is trained on the memory. If not, the specialist serves.
    """

    align: Callable[[Adaptation], Stage] | None
    remembers: bool
    distils: bool


class Follower:
    """Takes a `State` from domain to domain."""

    def __init__(self, method: Method, config: FollowConfig, session: Session) -> None:
        self.method, self.config, self.session = method, config, session

    def from_source(self, classifier: Classifier, images: np.ndarray, labels: np.ndarray) -> State:
        """Lines 1 to 4: trains E_0 and C_0."""
        session = self.session
        schedule = session.schedule(16 * len(images) / BATCH, 200, 1000, epochs=4)
        augmentation = Augmentation.named(session.augment)
        optimizer = session.adam(_RATE, schedule, weight_decay=_DECAY)
        session.run(
            supervised_stage(
                "source", classifier, images, labels, schedule, optimizer, augmentation
            )
        )
        rows = session.rng("source sample").permutation(len(images))[:_SAMPLE]
        features = apply(classifier.encoder, images[rows])
        num_classes = len(classifier.class_names)
        prototypes = Prototypes.estimate([(features, labels[rows])], num_classes, classifier.width)
        sketches = Sketches.fit(classifier.raw(images), labels, session.rng("source sketches"))
        model = Model(classifier, prototypes, sketches)
        memory = self._remember(Memory.empty(classifier.architecture), images, labels, 0)
        return State(model, classifier, memory, features, labels[rows], [], 1)

    def from_model(self, model: Model) -> State:
        """Starts from a CIDA model, whose Gaussians stand in for the source."""
        rng = self.session.rng("source stand-ins")
        memory = Memory.empty(model.classifier.architecture)
        if len(model.stand_ins):
            memory = self._remember(memory, *model.stand_ins.sample(_SAMPLE, rng), 0)
        return State(model, model.classifier, memory, *model.prototypes.sample(_SAMPLE, rng), [], 1)

    def step(self, state: State, images: np.ndarray, oracle: np.ndarray | None = None) -> State:
        """Lines 6 to 14. `oracle` holds true labels, for the supervised upper bounds only."""
        domain, generalist = state.domains, state.model.classifier
        if self.method.align is None:
            return dataclasses.replace(state, domains=domain + 1)
        from_generalist = self.config.specialist_init == "generalist"
        specialist = (generalist if from_generalist else state.specialist).copy()
        augmentation = learn_inversion(
            f"domain {domain} inversion", specialist, state.model.sketches, images, self.session
        ).mild()
        name = f"domain {domain} specialist"
        beliefs = specialist.probabilities(images)
        job = Adaptation(name, state, specialist, images, augmentation, self.session, oracle)
        self.session.run(self.method.align(job))

        labels = specialist.probabilities(images).argmax(axis=1) if oracle is None else oracle
        tuned = self.config.recipe == "tuned"
        if tuned and oracle is None:
            # Where adaptation overturned a sure answer, either may be the wrong one.
            undisputed = (beliefs.argmax(axis=1) == labels) | (beliefs.max(axis=1) < _SURE)
            if undisputed.any():
                images, labels = images[undisputed], labels[undisputed]
        memory = self._remember(state.memory, images, labels, domain)

        if self.method.distils:
            # Going on from the last generalist adds up the training of all steps, but only
            # the specialist has learnt to read inverted images.
            restarts = not tuned or "invert" in augmentation.names
            generalist = (specialist if restarts else generalist).copy()
            name = f"domain {domain} generalist"
            lessons, pace = memory, 1.0
            if tuned:
                # The whole domain is still at hand, and is the only one new to the generalist.
                newest = Memory(images, labels, np.full(len(labels), domain))
                lessons = memory.take(memory.domains < domain).joined(newest)
            if not restarts:
                errors = generalist.probabilities(images).argmax(axis=1) != labels
                pace = float(np.clip(errors.mean() / _FULL_PACE, 0.05, 1))
            self._distil(name, generalist, lessons, augmentation, pace)
        else:
            generalist = specialist
        return dataclasses.replace(
            state,
            model=self._summarise(state, generalist, images, labels),
            specialist=specialist,
            memory=memory,
            discriminator=job.discriminator.get_weights()
            if job.discriminator
            else state.discriminator,
            domains=domain + 1,
        )

    def _remember(
        self, memory: Memory, images: np.ndarray, labels: np.ndarray, domain: int
    ) -> Memory:
        if not self.method.remembers:
            return memory
        config, rng = self.config, self.session.rng("memory", domain)
        size = len(images) if config.method == "supervised_generalist" else config.memory_size
        return memory.updated(images, labels, domain, size, config.memory_cap, rng)

    def _distil(
        self,
        name: str,
        generalist: Classifier,
        memory: Memory,
        augmentation: Augmentation,
        pace: float,
    ) -> None:
        """Equation 8. `pace` scales the learning rate."""
        schedule = self.session.schedule(5 * len(memory) / BATCH, 400, 1300, epochs=2)
        # Augmentation stretches a small memory, but keeps a large one from being fitted.
        share = _AUGMENTED_A_CLASS * len(generalist.class_names) / len(memory)
        if memory.has_gaps():
            # A class that one domain lacks is known there only through its augmented images.
            augmentation = Augmentation(augmentation.names)
        else:
            augmentation = dataclasses.replace(augmentation, share=min(share, 1))
        optimizer = self.session.adam(pace * _RATE, schedule, weight_decay=_DECAY)
        self.session.run(
            supervised_stage(
                name,
                generalist,
                memory.images,
                memory.labels,
                schedule,
                optimizer,
                augmentation,
                train_head=False,
            )
        )

    def _summarise(
        self, state: State, generalist: Classifier, images: np.ndarray, labels: np.ndarray
    ) -> Model:
        """Brings the Gaussians up to date, so that CIDA can upgrade the generalist."""
        rng = self.session.rng("summary", state.domains)
        rows = rng.permutation(len(images))[:_SAMPLE]
        images, labels = images[rows], labels[rows]
        # The head is frozen, so the source's features still lie where their classes do.
        batches = [(state.source_features, state.source_labels)]
        batches.append((apply(generalist.encoder, images), labels))
        prototypes = Prototypes.estimate(batches, len(generalist.class_names), generalist.width)
        sketches = Sketches.fit(generalist.raw(images), labels, rng)
        return Model(generalist, prototypes, state.model.sketches + sketches)
