"""The CIDA job: train a source model, upgrade a model, or both."""

import dataclasses
from typing import Any

import numpy as np

from cidatf.checks.check import Observations
from cidatf.checks.scores import accuracies, predicted_names
from cidatf.checks.verdict import OF_ADAPTATION
from cidatf.commands.job import Job, closing_lines, image_counts
from cidatf.config import CidaConfig
from cidatf.data.augmentation import Augmentation
from cidatf.errors import some
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.upgrade import Upgraded
from cidatf.learn.finishing import finished
from cidatf.learn.first_model import first_model
from cidatf.learn.inputs.source import Source
from cidatf.learn.inputs.upgrade import UpgradeData
from cidatf.model.model import Model
from cidatf.reports.report import Subject
from cidatf.research.methods import UpgradeMethod, upgrade_method
from cidatf.results import Run


def run_cida(config: CidaConfig) -> Run:
    method, data = upgrade_method(config), UpgradeData.read(config)
    job = Job(config, "cida", data.recipe, data.origin, data.domains)
    run = job.run(lambda: _work(config, method, data, job))
    job.say(_summary(run, config.upgrades))
    return run


def _work(config: CidaConfig, method: UpgradeMethod, data: UpgradeData, job: Job) -> dict[str, Any]:
    origin, name = data.origin, "_".join(filter(None, [config.extra_labels, config.method]))
    metrics: dict[str, Any] = {"method": name, "recipe": config.recipe, "seed": config.seed}
    job.announce(data.class_names)
    if isinstance(origin, Source):
        parent, metrics["source"] = first_model(job, origin, data.texts)
    else:
        parent = origin.model(config.precision)
    result, facts = Upgraded(parent), {"settings": {"augment": config.augment}}
    counts = image_counts(origin, target=data.unlabeled, shots=data.shots, reject=data.rejects)
    job.facts |= {"upgrade": name, "images": counts, "new_classes": list(data.new_classes)}

    def save() -> Model:
        whole = result.model.with_texts(data.texts)
        return job.save(whole, parent if config.upgrades else None, facts | job.standing)

    target = data.target(parent) if config.upgrades else None
    if target:
        job.say(_describe(target))
        result = method(parent, target, job.recipe, job.session)
        model, metrics["disputed_shots"] = finished(
            result.model, parent, target, data.shots, job.session, result.left_out
        )
        result = dataclasses.replace(result, model=model)
    if data.tests_wait:
        # The model is of use before the backbone has seen a large test.
        so_far = job.verdict
        untested = dataclasses.replace(data, test=None, source_test=None)
        _judge(job, parent, result, target, untested)
        save()
        job.say(f"The model is saved in {job.folder.model}. Now it is scored.")
        job.verdict, data = so_far, data.with_tests(config)
    data = data.unscoring(result.told)
    _judge(job, parent, result, target, data)
    model = save()
    before, after = parent.classifier, model.classifier
    if shown := data.unlabeled or data.shots or data.rejects:
        job.show(Subject(before, after, shown, data.test, result.pseudo_labeled))
    elif isinstance(origin, Source):
        job.show(Subject(None, after, origin.train, data.test))
    metrics |= {"classes": list(data.class_names), "new_classes": list(data.new_classes)}
    metrics["absent_classes"] = list(result.absent)
    if data.shots:
        metrics["shots"] = data.shots.ids.tolist()
    moments = {"before": before, "after": after}
    if test := data.test:
        metrics["test"] = {"images": len(test), "images_of_other_classes": data.unscored}
        for moment, scored in moments.items():
            predicted, truth = predicted_names(scored, test.images), test.required_labels()
            scores = accuracies(predicted, truth, data.class_names, data.new_classes)
            metrics["test"][moment] = scores
    if test := data.source_test:
        metrics["source_test"] = {
            moment: float((predicted_names(scored, test.images) == test.labels).mean())
            for moment, scored in moments.items()
        }
    if data.junk:
        metrics["junk"] = {
            moment: float(
                np.mean(
                    each.predictor.judge(data.junk.images)[1] > each.predictor.unknown.threshold
                )
            )
            for moment, each in (("before", parent), ("after", model))
        }
    return metrics | {"export": job.export(model)}


def _describe(target: Target) -> str:
    images, shots = (
        len(rows) - len(target.described) for rows in (target.images, target.shot_rows)
    )
    new = f"new classes: {some(target.new_classes, 100)}" if target.new_classes else "no new class"
    return f"Target: {images:,} distinct images, {shots} of them shots; {new}."


def _judge(
    job: Job, parent: Model, result: Upgraded, target: Target | None, data: UpgradeData
) -> None:
    if target is None:
        return
    names, origin = data.class_names, data.origin
    earlier = data.source_test or (origin.held_out if isinstance(origin, Source) else None)
    left_out = None
    if result.left_out:
        picks, given = result.left_out
        left_out = (target.images[target.shot_rows[picks]], target.shot_labels[picks]), given
    images = Observations.sample(target.images, len(names), job.session.rng("health"))
    seen = Observations(
        result.model,
        parent,
        None if target.only_shots else images,
        Augmentation.named(job.session.augment).mild(),
        data.test.labeled_by(names) if data.test else None,
        [earlier.labeled_by(names)] if earlier else [],
        left_out,
    )
    job.judge(OF_ADAPTATION, seen)


def _summary(run: Run, upgraded: bool) -> str:
    lines, moments = [""], ("before", "after") if upgraded else ("after",)
    if run.metrics["method"] != "cida":
        lines.append(f"Method   {run.metrics['method']}")
    if test := run.metrics.get("test"):
        title = f"Accuracy on {test['images']:,} test images"
        lines.append(f"{title:<32}" + ("  before   after" if upgraded else ""))
        rows = {
            "all": "all classes (ALL)",
            "shared": "known classes",
            "private": "new classes (PRIV)",
            "all_class_mean": "ALL, mean over classes",
            "private_class_mean": "PRIV, mean over classes",
        }
        for group, name in rows.items():
            if test["after"][group] is not None:
                lines.append(f"  {name:<30}" + "".join(f"{test[m][group]:8.1%}" for m in moments))
        if others := test["images_of_other_classes"]:
            lines.append(f"  not scored: {others:,} images of classes that the model lacks")
        lines.append("")
    if kept := run.metrics.get("source_test"):
        shares = "".join(f"{kept[moment]:8.1%}" for moment in moments)
        lines += [f"{'Accuracy on --source_test':<32}{shares}", ""]
    lines += closing_lines(run)
    if run.metrics["export"]:
        lines.append(f"Export   {run.metrics['export']}")
    return "\n".join(lines)
