"""The adoption job: a first model from a user's own classifier, or from any model's answers."""

import dataclasses
import shlex
from typing import Any

import numpy as np

from cidatf import recipes
from cidatf.checks.verdict import worst
from cidatf.commands.job import Job, closing_lines
from cidatf.config import AdoptConfig, CidaConfig
from cidatf.data.answers import read_class_names, with_answers
from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Domain, objects
from cidatf.errors import InputError, some, warn
from cidatf.features.forward import apply
from cidatf.learn.adaptation.adopted import adopted_model
from cidatf.learn.first_model import first_model
from cidatf.learn.inputs.class_texts import class_texts
from cidatf.learn.inputs.foreign import Adoptee
from cidatf.learn.inputs.source import Source
from cidatf.learn.inputs.start import Start
from cidatf.learn.labeling.noisy import mended
from cidatf.learn.profiling import profiled
from cidatf.learn.training.supervised import supervised_stage
from cidatf.model import reading
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.reports.report import Subject
from cidatf.results import Run

_WITHOUT_IMAGES = (
    "without --images, the classes are known from the head's weights alone. Until its first "
    "upgrade the model flags no image as unknown, and `drift` has nothing to compare with. That "
    "upgrade is less accurate, and forgets more of the classifier's own domain"
)


def run_adopt(config: AdoptConfig) -> Run:
    names = read_class_names(config.class_names, config.data_dir)
    job, run = (_by_answers if config.classifier is None else _as_it_is)(config, names)
    lines = ["", *closing_lines(run)]
    if run.metrics["export"]:
        lines.append(f"Export   {run.metrics['export']}")
    model = shlex.quote(str(run.output_dir))
    lines.append(f"Next     cidatf cida --model={model} --target=NEW_IMAGES --output_dir=NEW_RUN")
    job.say("\n".join(lines))
    return run


def _as_it_is(config: AdoptConfig, names: tuple[str, ...]) -> tuple[Job, Run]:
    found = Adoptee.read(config, names)
    architecture, images = found.architecture, found.images
    nothing = Domain("", architecture.space.empty(), objects([]))
    origin = Source(architecture, images or nothing, nothing)
    job = Job(config, "adopt", recipes.tuned(architecture.space.pretrained), origin, [])

    def work() -> dict[str, Any]:
        job.say(found.describe())
        job.announce(architecture.class_names)
        inputs = images.images if images else None
        model = adopted_model(architecture, inputs, found.imagined, job.session)
        if found.doubt:
            job.verdict = worst(job.verdict | {"level": "doubtful", "reasons": [found.doubt]})
        if images:
            model = profiled(model, images.images, job.session.rng("source profile"))
            _warn_of_unseen_classes(model, images)
            job.show(Subject(None, model.classifier, images, None))
        else:
            warn(_WITHOUT_IMAGES)
        return _saved(job, model, {"found": found.facts}, len(images or ()))

    return job, job.run(work)


def _warn_of_unseen_classes(model: Model, images: Domain) -> None:
    given = set(model.classifier.labels(images.images).tolist())
    if unseen := [name for label, name in enumerate(model.class_names) if label not in given]:
        warn(f"{images.origin} seems to hold no {some(unseen)}, so upgrades may forget those")


def _saved(job: Job, model: Model, facts: dict[str, Any], count: int) -> dict[str, Any]:
    job.facts |= {"images": {"source": count} if count else {}, **facts}
    export = job.export(job.save(model, None, {"settings": {}, **job.standing}))
    return {"method": "adopt", "classes": list(model.class_names), **facts, "export": export}


def _by_answers(config: AdoptConfig, names: tuple[str, ...]) -> tuple[Job, Run]:
    listed = reading.read(config, "images", config.images, None, labeled=False)
    options = config.renames, config.label_column, config.data_dir
    labeled, answers, names = with_answers(listed, config.predictions, names, *options)
    if unseen := [name for name in names if name not in set(labeled.required_labels())]:
        raise InputError(
            f"--predictions gives no image to {some(unseen)}, so nothing could be learnt of it: "
            "add images, or take it out"
        )
    shared = {f.name for f in dataclasses.fields(CidaConfig)} & vars(config).keys()
    given_options: dict[str, Any] = {name: getattr(config, name) for name in shared}
    given_options |= {"source": config.images, "finetune": bool(config.finetune)}
    training = CidaConfig(**given_options)
    start = Start.of_source(training, "cida", labeled, names)
    source, _ = start.prepare()
    assert source is not None
    texts = class_texts(config, source.architecture, names, {})
    given = np.stack([answers[name] for name in source.train.ids])
    recipe = recipes.tuned(source.architecture.space.pretrained)
    job = Job(config, "adopt", recipe, source, [Domain("", given, source.train.ids)])

    def work() -> dict[str, Any]:
        job.announce(names)
        taught, changed = _with_mended_labels(job, source, given)
        job.say(
            f"The other images speak against {changed:,} of {len(given):,} predictions, which are "
            "corrected. Accuracy below is agreement with the predictions, right or wrong."
        )
        model, held_out = first_model(job, taught, texts)
        job.show(Subject(None, model.classifier, taught.train, None))
        facts = {"found": {"corrected": changed, "agreement": held_out["held_out_accuracy"]}}
        return _saved(job, model, facts, len(source.train) + len(source.held_out))

    return job, job.run(work)


def _with_mended_labels(job: Job, source: Source, given: np.ndarray) -> tuple[Source, int]:
    """Without a backbone, a throwaway network first learns features from the labels as given."""
    architecture, (images, labels) = source.architecture, source.labeled
    judge = Classifier(architecture, job.session.rng("judge"))
    if architecture.space.pretrained:
        features = judge.embed(images)
    else:
        training = recipes.NOISY_SOURCE, Augmentation.named(job.session.augment), job.session
        job.session.run(supervised_stage("judge", judge, source.labeled, *training))
        features = apply(judge.encoder, images)
    pseudo = mended(features, given)
    names = objects(architecture.class_names)[pseudo.labels]
    rows = np.sort(pseudo.most_confident(recipes.ADOPTION.confident_share))
    train = dataclasses.replace(source.train, labels=names).take(rows)
    return dataclasses.replace(source, train=train), int(np.sum(pseudo.labels != labels))
