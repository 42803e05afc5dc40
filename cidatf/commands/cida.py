"""`cida`: train a first model, upgrade a model, or both."""

import dataclasses
from typing import Any

import numpy as np

from cidatf.checks.estimates import Sample
from cidatf.checks.label_free import advice_on_adaptation
from cidatf.checks.scores import accuracies, intervals, predicted_names
from cidatf.checks.verdict import stated, worst
from cidatf.commands.comparison import Shown, targets_shown, tests_shown
from cidatf.commands.job import Job
from cidatf.commands.opening import open_parent
from cidatf.commands.shipping import Outcome, closing_lines, save_early, ship
from cidatf.commands.source import image_counts, trained_source
from cidatf.commands.students import with_next_student
from cidatf.config.learning import CidaConfig
from cidatf.data.groups import groups_of
from cidatf.data.photos import is_among
from cidatf.features.cluster import on_chief, plainly
from cidatf.learn.candidate import Candidate
from cidatf.learn.inputs.source import Source
from cidatf.learn.inputs.upgrade import UpgradeData
from cidatf.learn.learners import learner_of
from cidatf.learn.upgrade import CIDA, Findings, UpgradeMethod
from cidatf.model.lineage import in_order
from cidatf.model.model import Model
from cidatf.model.predictor import Predictor
from cidatf.reports.evaluation import upgrade_lines
from cidatf.reports.report import Subject
from cidatf.results import Run


def run_cida(config: CidaConfig, method: UpgradeMethod | None = None) -> Run:
    """`method` takes the place of CIDA."""
    parent = open_parent(config)
    data = UpgradeData.read(config, parent.folder if parent else None)
    origin = data.origin if isinstance(data.origin, Source) else parent
    assert origin is not None
    job = Job.of(config, "cida", data.recipe, origin, data.domains)
    run = ship(job, lambda: _work(config, method or CIDA[config.recipe], data, job))
    job.say("\n".join(["", *upgrade_lines(run.metrics, config.upgrades), *closing_lines(job, run)]))
    return run


def _work(config: CidaConfig, method: UpgradeMethod, data: UpgradeData, job: Job) -> Outcome:
    origin, name = data.origin, "_".join(filter(None, [config.extra_labels, config.method]))
    metrics: dict[str, Any] = {"method": name, "recipe": config.recipe, "seed": config.seed}
    if isinstance(origin, Source):
        job.keeper.keep_source(origin)
        parent, verdict, metrics["source"] = trained_source(
            job, origin, data.texts, config.precision
        )
    else:
        parent, verdict = origin.model(config.precision), stated("ok")
    candidate, findings, lesson = Candidate(parent), None, data.lesson
    learner = learner_of(parent.classifier.architecture)
    if config.upgrades:
        lesson = job.keeper.lesson(lesson, parent.class_names, data.new_classes, job.folder.name)
        target = data.target(parent, lesson)
        job.say(target.describe())
        model, findings = learner.upgrade(parent, target, lesson, method, data.recipe, job.session)
        candidate = Candidate(model.with_texts(data.texts), parent)
        metrics["disputed_shots"] = findings.disputed
    counts = image_counts(origin, target=data.unlabeled, shots=data.shots, reject=data.rejects)
    facts: dict[str, Any] = {
        "upgrade": name,
        "images": counts,
        "new_classes": list(data.new_classes),
    }
    # New classes follow as the sheet has them, which is how its page gave them keys.
    typed = [*parent.class_names, *(data.shots.required_labels() if data.shots else ())]
    facts["order"] = in_order(job.ancestry.order, [*typed, *data.new_classes])
    facts |= {"splits": list(findings.result.splits)} if findings else {}
    model = Model(plainly(candidate.model.predictor.in_float32), candidate.model.memory)
    candidate = Candidate(
        model, candidate.parent, facts | {"settings": {"augment": config.augment}}
    )
    if data.tests_wait:
        if not job.folder.holds_sound_model():
            on_chief(lambda: save_early(job, candidate))
            job.say(f"The model is saved in {job.folder.model}. Now it is scored.")
        data = data.with_tests(config)
    data = data.unscoring(findings.result.told if findings else None)
    data = data.unscoring(lesson.typed.images if lesson.typed else None)
    job.keeper.keep_test(data.test, lesson.unlabeled)
    job.keeper.keep_earlier(data.source_test)
    if findings and learner.tells_classes and _has_adapted(data):
        whole = dataclasses.replace(lesson, unlabeled=data.unlabeled)
        verdict = worst(verdict, advice_on_adaptation(model, parent, whole))
    metrics |= {"classes": list(data.class_names), "new_classes": list(data.new_classes)}
    metrics["absent_classes"] = list(findings.result.absent) if findings else []
    metrics |= {"shots": data.shots.ids.tolist()} if data.shots else {}
    metrics |= _scores(data, {"before": parent.predictor, "after": model.predictor})
    subject = _subject(data, parent, model, findings)
    outcome = Outcome(candidate, verdict, metrics, _shown(data, findings, job), subject)
    return with_next_student(job, outcome, [lesson.unlabeled], [lesson.typed], lesson.rejects)


def _has_adapted(data: UpgradeData) -> bool:
    """Not if its only images were shots."""
    if not data.unlabeled:
        return False
    return not (data.shots and is_among(data.unlabeled.images, data.shots.images).all())


def _shown(data: UpgradeData, findings: Findings | None, job: Job) -> list[Shown]:
    held_out = data.origin.held_out if isinstance(data.origin, Source) else None
    if findings is None:
        return tests_shown(job.keeper, data.test or held_out, [data.source_test])
    targets = targets_shown(job.keeper, data.unlabeled)
    name = targets[-1].domain if targets else None
    return targets + tests_shown(job.keeper, data.test, [data.source_test or held_out], name)


def _subject(
    data: UpgradeData, parent: Model, model: Model, findings: Findings | None
) -> Subject | None:
    if findings and (shown := data.unlabeled or data.shots or data.rejects):
        pseudo_labeled = findings.result.pseudo_labeled
        return Subject(parent.classifier, model.classifier, shown, data.test, pseudo_labeled)
    if isinstance(data.origin, Source):
        return Subject(None, model.classifier, data.origin.train, data.test)
    return None


def _scores(data: UpgradeData, moments: dict[str, Predictor]) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    if (test := data.test) and len(data.class_names) > 1:
        scores["test"] = {"images": len(test), "images_of_other_classes": data.unscored}
        for moment, each in moments.items():
            scored = predicted_names(each.classifier, test.images), test.required_labels()
            scores["test"][moment] = accuracies(*scored, data.class_names, data.new_classes)
            scores["test"][moment] |= intervals(*scored, data.new_classes, groups_of(test))
    if test := data.source_test:
        scores["source_test"] = {"images": len(test), "intervals": {}}
        for moment, each in moments.items():
            right = predicted_names(each.classifier, test.images) == test.labels
            share = Sample.plain(len(test)).clustered(groups_of(test)).share(right)
            scores["source_test"][moment] = share.value
            scores["source_test"]["intervals"][moment] = share.interval
    if data.junk:
        scores["junk"] = {
            moment: float(np.mean(each.judge(data.junk.images)[1] > each.unknown.threshold))
            for moment, each in moments.items()
        }
    return scores
