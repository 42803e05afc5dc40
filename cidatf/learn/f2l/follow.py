"""Algorithm 1 after the source: for each domain, adaptation, memory update and distillation."""

import dataclasses

import numpy as np

from cidatf.data.augmentation import Augmentation
from cidatf.features.forward import apply
from cidatf.learn.adaptation.evidence import Observer
from cidatf.learn.adaptation.target import Target
from cidatf.learn.f2l.alignment import Adaptation, Align, with_labeled
from cidatf.learn.f2l.memory import ImageMemory
from cidatf.learn.f2l.state import State
from cidatf.learn.finishing import finished
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.training.stages import Session
from cidatf.learn.training.supervised import supervised_stage
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.model.networks.encoders import switch_off_dropout
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.recipes import Recipe, SpecialistRecipe


@dataclasses.dataclass(frozen=True)
class Follower:
    """Takes a `State` from domain to domain. `align` makes the specialist's stage, if it adapts."""

    recipe: Recipe[SpecialistRecipe]
    align: Align | None
    session: Session

    @property
    def adapts(self) -> bool:
        return self.align is not None

    def from_source(self, model: Model, images: np.ndarray, labels: np.ndarray) -> State:
        """Lines 1 to 4, for a model (E_0 and C_0) that was just trained on these images."""
        rows = self.session.source_sample(len(images), self.recipe.adapt.summary_images)
        features = apply(model.classifier.encoder, images[rows])
        memory = self._remember(ImageMemory.empty(model.space), images, labels, 0)
        return State(model, model, memory, features, labels[rows], [], 1)

    def from_model(self, model: Model) -> State:
        """Starts from a CIDA model, whose Gaussians stand in for the source."""
        rng, count = self.session.rng("source stand-ins"), self.recipe.adapt.summary_images
        memory = ImageMemory.empty(model.space)
        if len(model.replayable):
            memory = self._remember(memory, *model.replayable.sample(count, rng), 0)
        return State(model, model, memory, *model.memory.prototypes.sample(count, rng), [], 1)

    def follow(self, state: State, lesson: Lesson) -> State:
        """Takes in one domain. Only the supervised upper bounds read the labels of its images."""
        images, shots, names = lesson.unlabeled, lesson.shots, state.model.class_names
        assert images is not None
        target = Target.unlabeled(images.images)
        if shots:
            target = Target.of(images.images, *shots.labeled_by(names), ())
        is_supervised = self.recipe.adapt.alignment == "supervised"
        moved = self.step(state, target, images.positions(names) if is_supervised else None)
        if not self.adapts:
            return moved
        purpose = f"domain {state.domains} finishing"
        model, _ = finished(moved.model, state.model, target, shots, self.session, None, purpose)
        specialist = model if moved.specialist is moved.model else moved.specialist
        return dataclasses.replace(moved, model=model, specialist=specialist)

    def step(self, state: State, target: Target, oracle: np.ndarray | None = None) -> State:
        """Lines 6 to 14. `oracle` holds true labels, for the supervised upper bounds only."""
        domain, recipe, session = state.domains, self.recipe.adapt, self.session
        if self.align is None:
            return dataclasses.replace(state, domains=domain + 1)
        start = state.model if recipe.starts_from == "generalist" else state.specialist
        observer = Observer.of(f"domain {domain} warm-up", start.classifier, state.model, session)
        specialist, augmentation = observer.classifier.copy(), observer.augmentation.mild()
        before = specialist.probabilities(target.images)
        name = f"domain {domain} specialist"
        job = Adaptation(
            name, state, specialist, target, augmentation, self.recipe, session, oracle
        )
        shots = target.shots, recipe.shot_weight
        session.run(with_labeled(self.align(job), job, "shots", *shots, are_few=True))

        images = target.images
        labels = specialist.labels(images) if oracle is None else oracle
        labels[target.shot_rows] = target.shot_labels
        if job.outliers is not None:
            images, labels, before = (v[~job.outliers] for v in (images, labels, before))
        typical = images
        if (sure := recipe.disputed_from) and not len(target.shot_rows):
            # Where adaptation overturned a sure answer, either may be wrong, unless labels led it.
            undisputed = (before.argmax(axis=1) == labels) | (before.max(axis=1) < sure)
            if undisputed.any():
                images, labels = images[undisputed], labels[undisputed]
        memory = self._remember(state.memory, images, labels, domain)

        newest = ImageMemory(images, labels, np.full(len(labels), domain))
        generalist = self._distil(job, memory, newest)
        gaussians = self._summarise(state, generalist, images, labels)
        rejects = state.model.rejects_with(generalist, None)
        models = {
            c: Model.calibrated(c, *gaussians, typical, rejects).with_texts(
                state.model.memory.texts
            )
            for c in {generalist, specialist}
        }
        critic = job.discriminator.get_weights() if job.discriminator else state.discriminator
        return dataclasses.replace(
            state,
            model=models[generalist],
            specialist=models[specialist],
            memory=memory,
            discriminator=critic,
            domains=domain + 1,
        )

    def _remember(
        self, memory: ImageMemory, images: np.ndarray, labels: np.ndarray, domain: int
    ) -> ImageMemory:
        recipe, rng = self.recipe.adapt, self.session.rng("memory", domain)
        if recipe.memory_size == 0:
            return memory
        size = recipe.memory_size or len(images)
        return memory.updated(images, labels, domain, size, recipe.memory_cap, rng)

    def _distil(self, job: Adaptation, memory: ImageMemory, newest: ImageMemory) -> Classifier:
        """Equation 8. Returns the generalist, which is the specialist where none is trained."""
        if (recipe := self.recipe.distill) is None:
            return job.classifier
        domain, training, names = job.state.domains, recipe.training, job.augmentation.names
        if recipe.accumulates:
            # The whole domain is still at hand, and is the only one new to the generalist.
            least = recipe.least_share * np.bincount(memory.domains).max(initial=0)
            memory = memory.take(memory.domains < domain).joined(newest)
            repeats = np.maximum(least // np.bincount(memory.domains)[memory.domains], 1)
            memory = memory.take(np.arange(len(memory)).repeat(repeats.astype(int)))
            # Going on from the last generalist adds up the training of all steps.
            generalist = job.state.model.classifier.copy()
            error = np.mean(generalist.labels(newest.images) != newest.labels)
            training = training.paced(float(error))
        else:
            generalist = job.classifier.copy()
        if not recipe.drops_out:
            switch_off_dropout(generalist.encoder)
        share = min(recipe.augmented_a_class * len(generalist.class_names) / len(memory), 1)
        # A class that one domain lacks is known there only through its augmented images.
        partly = dataclasses.replace(job.augmentation, share=share)
        augmentation = Augmentation(names) if memory.has_gaps() else partly
        self.session.run(
            supervised_stage(
                f"domain {domain} generalist",
                generalist,
                (memory.images, memory.labels),
                training,
                augmentation,
                self.session,
                train_head=False,
            )
        )
        return generalist

    def _summarise(
        self, state: State, generalist: Classifier, images: np.ndarray, labels: np.ndarray
    ) -> tuple[Prototypes, ReplayGaussians]:
        """Brings the Gaussians up to date, so that CIDA can upgrade the generalist."""
        rng = self.session.rng("summary", state.domains)
        rows = rng.permutation(len(images))[: self.recipe.adapt.summary_images]
        images, labels = images[rows], labels[rows]
        # The head is frozen, so the source's features still lie where their classes do.
        batches = [(state.source_features, state.source_labels)]
        batches.append((apply(generalist.encoder, images), labels))
        prototypes = Prototypes.estimate(batches, len(generalist.class_names), generalist.width)
        replay = ReplayGaussians.fit(generalist.embed(images), labels, rng, labeled=False)
        return prototypes, state.model.memory.replay.updated(replay)
