"""Trains and judges a first model, for every command that starts from labeled images."""

from typing import Any

import numpy as np

from cidatf.checks.check import Check, Finding, Unmeasured, heaviest
from cidatf.checks.estimates import Sample
from cidatf.checks.scores import predicted_names
from cidatf.checks.verdict import Verdict, advice, stated
from cidatf.commands.job import Job
from cidatf.data.domain import Domain
from cidatf.data.groups import groups_of
from cidatf.learn.inputs.source import Source
from cidatf.learn.learners import learner_of
from cidatf.model.folder import ModelFolder
from cidatf.model.model import Model
from cidatf.reports.shares import share_text


def _above_chance(seen: tuple[Model, Domain]) -> Finding | Unmeasured:
    model, held_out = seen
    if not held_out:
        return Unmeasured("the source is too small to hold images out; give 6 or more a class")
    images, labels = held_out.labeled_by(model.class_names)
    right, chance = model.classifier.labels(images) == labels, 1 / len(model.class_names)
    value = (float(right.mean()) - chance) / (1 - chance)
    return Finding(value, heaviest(model.class_names, labels[~right]))


_SOURCE = Check(
    "source",
    "Accuracy on held-out source images, where 0 is chance",
    _above_chance,
    0.7,
    0.2,
    "The model reads its own source badly",
    "Check the labels of these classes, or give more images of them",
)


def trained_source(
    job: Job, source: Source, texts: np.ndarray | None, precision: str = "float32"
) -> tuple[Model, Verdict, dict[str, Any]]:
    """Returns it with its verdict and its metrics."""
    job.say(source.describe())
    learner = learner_of(source.architecture)
    model = learner.first_model(source, job.recipe, job.session, precision).with_texts(texts)
    held_out, count = source.held_out, len(source.held_out)
    metrics: dict[str, Any] = {
        "images": 0 if source.is_imagined else len(source.train),
        "held_out_images": count,
        "held_out_accuracy": None,
        "held_out_interval": None,
    }
    if source.is_imagined or not learner.tells_classes:
        return model, stated("ok"), metrics
    if count:
        right = predicted_names(model.classifier, held_out.images) == held_out.labels
        share = Sample.plain(count).clustered(groups_of(held_out)).share(right)
        metrics |= {"held_out_accuracy": share.value, "held_out_interval": share.interval}
        accuracy = share_text(share.value, share.interval)
        job.say(f"Accuracy on {count:,} held-out source images, with its 90% interval: {accuracy}")
    else:
        job.say("The source is too small to hold images out, so its accuracy is unknown.")
    return model, advice([_SOURCE], (model, held_out)), metrics


def image_counts(origin: ModelFolder | Source, **domains: Any) -> dict[str, Any]:
    """For the lineage. Each of the `domains` is a domain, a list of them, or None."""
    counts: dict[str, Any] = {}
    if isinstance(origin, Source) and not origin.is_imagined:
        counts["source"] = len(origin.train) + len(origin.held_out)
    for name, given in domains.items():
        if isinstance(given, list) and any(given):
            counts[name] = [len(domain or ()) for domain in given]
        elif isinstance(given, Domain):
            counts[name] = len(given)
    return counts
