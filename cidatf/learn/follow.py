"""A candidate for each domain of a sequence (F2L), by the default learner."""

import dataclasses
from typing import Any

import numpy as np

from cidatf.data.augmentation import Augmentation
from cidatf.learn.adaptation.past import UNLABELED, Stored
from cidatf.learn.cida import tuned
from cidatf.learn.cida.upgrade import Upgraded
from cidatf.learn.f2l.memory import ImageMemory
from cidatf.learn.f2l.state import State
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.labeling.evidence import PseudoLabels
from cidatf.learn.training.stages import Session
from cidatf.learn.training.supervised import supervised_stage
from cidatf.learn.upgrade import taught
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.recipes import SPECIALIST, Recipe, SpecialistRecipe


@dataclasses.dataclass(frozen=True)
class DefaultFollower:
    """Its memory is the example store, so it adds no image to a `State`."""

    recipe: Recipe[Any]
    session: Session
    adapts = True

    def from_source(self, model: Model, images: np.ndarray, labels: np.ndarray) -> State:
        return self.from_model(model)

    def from_model(self, model: Model) -> State:
        """With stand-ins for the source's features, which a later --alignment may want."""
        rng, count = self.session.rng("source stand-ins"), SpecialistRecipe.summary_images
        source = model.memory.prototypes.sample(count, rng)
        return State(model, model, ImageMemory.empty(model.space), *source, [], 1)

    def follow(self, state: State, lesson: Lesson) -> State:
        parent, session = state.model, self.session.within(f"domain {state.domains} ")
        target = lesson.target(parent.class_names, (), parent.space.empty())
        if len(memory := state.memory):
            # A sequence that another recipe or an earlier release began brings its own images.
            own = Stored(memory.images, np.full(len(memory), UNLABELED), memory.domains, 1)
            target = dataclasses.replace(
                target, stored=target.stored.joined(own) if target.stored else own
            )
        model, findings = taught(parent, target, lesson, tuned.upgrade, self.recipe, session)
        model = specialist = model.with_texts(parent.memory.texts)
        if (result := findings.result).pseudo_labeled:
            network = result.specialist or _specialist(result, *result.pseudo_labeled, session)
            specialist = Model.calibrated(
                network,
                model.memory.prototypes,
                model.memory.replay,
                target.images,
                parent.rejects_with(network, target.rejects),
            )
        return dataclasses.replace(
            self.from_model(model), specialist=specialist, memory=memory, domains=state.domains + 1
        )


def _specialist(
    result: Upgraded, images: np.ndarray, pseudo: PseudoLabels, session: Session
) -> Classifier:
    """Where the labeller was no network, one that is trained on its labels and on nothing else."""
    network, rows = result.model.classifier.copy(), pseudo.most_confident(1)
    if len(rows):
        labeled, changes = (images[rows], pseudo.labels[rows]), Augmentation.named(session.augment)
        stage = SPECIALIST, dataclasses.replace(changes, centred=True), session
        session.run(supervised_stage("specialist", network, labeled, *stage, train_head=False))
    return network
