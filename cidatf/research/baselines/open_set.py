"""CIDA's comparisons, under the protocol of its supplement's section 1.

A method adapts, and flags the unknown images. An oracle labels a few of those, and a classifier
of the new classes is trained on them and on the shots.
"""

import dataclasses

import numpy as np

from cidatf.features.forward import apply
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.upgrade import Upgraded
from cidatf.learn.training import sampling
from cidatf.learn.training.losses import cross_entropy
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Session, Stage
from cidatf.model.model import Model
from cidatf.model.networks.heads import CLUES
from cidatf.recipes import OpenSetRecipe, Recipe
from cidatf.research.baselines import dann, osbp, shot, sta, uan
from cidatf.research.baselines.open_set_job import OpenSetJob

METHODS = {"dann": dann, "osbp": osbp, "sta": sta, "uan": uan, "shot": shot}


def upgrade(
    name: str, parent: Model, target: Target, recipe: Recipe[OpenSetRecipe], session: Session
) -> Upgraded:
    method, job = METHODS[name], OpenSetJob(parent, target, recipe.adapt, session)
    for stage in method.stages(job):
        session.run(stage)
    asked = np.zeros(0, int)
    if target.new_classes:
        gate = method.gate(job)
        weights = np.array([[gate.weights.get(clue, 0.0)] for clue in CLUES])
        job.gate.set_weights([weights, np.array([-gate.above])])
        asked = _consult_oracle(job)
        session.run(_private_stage(job, asked))
    return dataclasses.replace(job.result_by_own_labels(), told=target.images[asked])


def ask_oracle(
    flagged: np.ndarray, truth: np.ndarray, classes: range, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Picks at most `share` of the flagged rows, from each new class in turn."""
    shuffled = rng.permutation(flagged)
    members = [shuffled[truth[shuffled] == label] for label in rng.permutation(classes)]
    turns = np.concatenate([np.arange(len(rows)) for rows in members])
    return np.concatenate(members)[np.argsort(turns, kind="stable")][: int(share * len(flagged))]


def _consult_oracle(job: OpenSetJob) -> np.ndarray:
    """The rows that get their true labels."""
    target, session = job.target, job.session
    if target.oracle is None:
        return np.zeros(0, int)
    is_flagged = job.classifier.labels(target.images) >= job.num_known
    flagged = np.setdiff1d(np.flatnonzero(is_flagged), target.shot_rows)
    classes, share = range(job.num_known, job.num_classes), job.recipe.oracle_share
    asked = ask_oracle(flagged, target.oracle, classes, share, session.rng("oracle"))
    session.monitor.say(f"The oracle labels {len(asked)} of {len(flagged):,} unknown images.")
    return asked


def _private_stage(job: OpenSetJob, asked: np.ndarray) -> Stage:
    """Trains the target-private classifier on the adapted encoder's features."""
    target, session, training = job.target, job.session, job.recipe.new_classes
    is_new = target.shot_labels >= job.num_known
    rows, labels = target.shot_rows[is_new], target.shot_labels[is_new]
    if target.oracle is not None:
        rows, labels = np.append(rows, asked), np.append(labels, target.oracle[asked])
    features = apply(job.encoder, target.images[rows])
    schedule = session.schedule(training, len(rows))

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        drawn = sampling.balanced(labels, schedule.rounds * training.batch_size, rng)
        return {"features": features[drawn], "labels": labels[drawn] - job.num_known}

    def classify(batch: Batch) -> Losses:
        return {"cross_entropy": cross_entropy(job.new_head(batch["features"]), batch["labels"])}

    # --learning_rate is the adaptation's, so that tuning it leaves this stage alone.
    optimizer = dataclasses.replace(session, learning_rate=None).adam(training, schedule)
    return Stage("new classes", schedule, prepare, [Update(classify, [job.new_head], optimizer)])
