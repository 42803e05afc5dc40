"""`adopt`: a first model from a user's own classifier, or from any model's answers."""

import dataclasses
from typing import Any

import numpy as np

from cidatf import recipes
from cidatf.checks.verdict import Verdict, stated
from cidatf.commands.comparison import Shown
from cidatf.commands.job import Job
from cidatf.commands.shipping import Outcome, Work, closing_lines, ship
from cidatf.commands.source import trained_source
from cidatf.config.learning import AdoptConfig, CidaConfig
from cidatf.data.answers import read_class_names, with_answers
from cidatf.data.domain import Domain, objects
from cidatf.errors import InputError, some, warn
from cidatf.learn.adopt import adopted_model, with_mended_labels
from cidatf.learn.candidate import Candidate
from cidatf.learn.inputs.class_texts import class_texts
from cidatf.learn.inputs.foreign import Adoptee, asked
from cidatf.learn.inputs.source import Source
from cidatf.learn.inputs.start import Start
from cidatf.learn.profiling import profiled
from cidatf.model import reading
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
    job, work = (_by_answers if config.by_answers else _as_it_is)(config, names)
    run = ship(job, work)
    job.say("\n".join(["", *closing_lines(job, run)]))
    return run


def _as_it_is(config: AdoptConfig, names: tuple[str, ...]) -> tuple[Job, Work]:
    found = Adoptee.read(config, names)
    architecture, images = found.architecture, found.images
    nothing = Domain("", architecture.space.empty(), objects([]))
    origin = Source(architecture, images or nothing, nothing)
    job = Job.of(config, "adopt", recipes.tuned(architecture.space.pretrained), origin, [])

    def work() -> Outcome:
        job.say(found.describe())
        inputs = images.images if images else None
        model = adopted_model(architecture, inputs, found.imagined, job.session)
        if images:
            model = profiled(model, images.images, job.session.rng("source profile"))
            _warn_of_unseen_classes(model, images)
            job.keeper.keep_source(origin)
        else:
            warn(_WITHOUT_IMAGES)
        verdict = stated("doubtful", found.doubt) if found.doubt else stated("ok")
        return _outcome(model, verdict, found.facts, images)

    return job, work


def _warn_of_unseen_classes(model: Model, images: Domain) -> None:
    given = set(model.classifier.labels(images.images).tolist())
    if unseen := [name for label, name in enumerate(model.class_names) if label not in given]:
        warn(f"{images.origin} seems to hold no {some(unseen)}, so upgrades may forget those")


def _outcome(
    model: Model, verdict: Verdict, found: dict[str, Any], images: Domain | None
) -> Outcome:
    counts = {"source": len(images)} if images else {}
    candidate = Candidate(model, facts={"images": counts, "found": found, "settings": {}})
    metrics = {"method": "adopt", "classes": list(model.class_names), "found": found}
    subject = Subject(None, model.classifier, images, None) if images else None
    shown = [Shown(images.without_labels(), "", space=model.space)] if images else []
    return Outcome(candidate, verdict, metrics, shown, subject)


def _by_answers(config: AdoptConfig, names: tuple[str, ...]) -> tuple[Job, Work]:
    listed = reading.read(config, "images", config.images, None, labeled=False)
    options = config.renames, config.label_column, config.data_dir
    flag, predictions = "--predictions", config.predictions
    if config.classifier is not None:
        flag, (listed, predictions) = "--classifier", asked(config, listed)
    try:
        labeled, answers, names = with_answers(listed, predictions, names, *options)
    except (ValueError, OSError) as error:
        raise InputError(f"{flag}: {error}") from error
    if unseen := [name for name in names if name not in set(labeled.required_labels())]:
        raise InputError(
            f"{flag} gives no image to {some(unseen)}, so nothing could be learnt of it: "
            "add images, or take it out"
        )
    if len(names) < 2:
        raise InputError(f"{flag} needs two classes or more, and has {some(names)}")
    shared = {f.name for f in dataclasses.fields(CidaConfig)} & vars(config).keys()
    given_options: dict[str, Any] = {name: getattr(config, name) for name in shared}
    given_options |= {"source": config.images, "finetune": bool(config.finetune)}
    # Those describe the classifier, and not the backbone that learns from it.
    given_options |= {"scaling": None, "image_size": None} if config.classifier else {}
    training = CidaConfig(**given_options)
    start = Start.of_source(training, "cida", labeled, names)
    source, _ = start.prepare()
    assert source is not None
    texts = class_texts(config, source.architecture, names, {})
    given = np.stack([answers[name] for name in source.train.ids])
    recipe = recipes.tuned(source.architecture.space.pretrained)
    job = Job.of(config, "adopt", recipe, source, [Domain("", given, source.train.ids)])

    def work() -> Outcome:
        taught, changed = with_mended_labels(source, given, job.session)
        lines = ("\n  {path!r}: {was!r} to {label!r}".format(**each) for each in changed)
        job.say(
            f"The other images speak against {len(changed):,} of {len(given):,} predictions, which "
            f"are corrected. metrics.json lists them too.{''.join(lines)}\n"
            "Accuracy below is agreement with the predictions, right or wrong."
        )
        model, verdict, held_out = trained_source(job, taught, texts)
        found = {"corrected": len(changed), "agreement": held_out["held_out_accuracy"]}
        # Its labels were another model's answers, so true labels of these images are still fair.
        model = model.remembering(marks=model.memory.marks[:0])
        images = source.train.joined(source.held_out).without_labels()
        job.keeper.keep_source(dataclasses.replace(source, train=images))
        outcome = _outcome(model, verdict, found, images)
        return dataclasses.replace(outcome, metrics=outcome.metrics | {"corrections": changed})

    return job, work
