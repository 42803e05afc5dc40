"""The CIDA job: train a source model, upgrade a model, or both."""

import functools
from collections.abc import Callable
from typing import Any

from cidatf import plugins
from cidatf.baselines import open_set, own_method
from cidatf.cida import paper, tuned
from cidatf.cida.source import train_source
from cidatf.cida.upgrade import Target
from cidatf.config import OPEN_SET_METHODS, CidaConfig
from cidatf.data.augmentation import Augmentation
from cidatf.evaluation.health import Step, measure
from cidatf.evaluation.scores import accuracies, predicted_names
from cidatf.networks.classifier import Classifier
from cidatf.networks.model import Model
from cidatf.results import Run
from cidatf.training.stages import Session
from cidatf.workflows.inputs import Source
from cidatf.workflows.runs import Job, closing_lines
from cidatf.workflows.upgrade_inputs import UpgradeData

Method = Callable[[Model, Target, Session], Model]


def _method_of(config: CidaConfig) -> Method:
    if config.method == "cida":
        return {"paper": paper.upgrade, "tuned": tuned.upgrade}[config.recipe]
    if config.method in OPEN_SET_METHODS:
        return functools.partial(open_set.upgrade, config)
    return functools.partial(own_method.upgrade, plugins.load("method", config.method))


def run_cida(config: CidaConfig) -> Run:
    method, data = _method_of(config), UpgradeData.read(config)
    origin = data.origin
    job = Job(config, "cida", origin, data.domains)
    job.session.without, job.session.confident_share = config.without, config.confident_share
    name = "_".join(filter(None, [config.extra_labels, config.method]))
    job.lineage.runs[-1]["upgrade"] = name

    def work() -> dict[str, Any]:
        metrics: dict[str, Any] = {"method": name, "recipe": config.recipe, "seed": config.seed}
        if isinstance(origin, Source):
            parent = _train(job, origin)
            metrics["source"] = job.check_source(origin, parent.classifier)
        else:
            parent = origin.model(config.precision)
        model = _upgrade(job, method, parent, data) if config.upgrades else parent
        extras = {"parent": parent.classifier.arrays()} if config.upgrades else {}
        classifier = job.save(model, extras, job.verdict["level"])
        if shown := data.unlabeled or data.shots:
            job.show(parent.classifier, classifier, shown, data.test)
        elif isinstance(origin, Source):
            job.show(None, classifier, origin.train, data.test)
        metrics |= {"classes": list(data.class_names), "new_classes": list(data.new_classes)}
        if data.shots:
            metrics["shots"] = data.shots.ids.tolist()
        if test := data.test:
            metrics["test"] = {"images": len(test), "images_of_other_classes": data.unscored}
            for moment, scored in (("before", parent.classifier), ("after", classifier)):
                predicted, truth = predicted_names(scored, test.images), test.required_labels()
                scores = accuracies(predicted, truth, data.class_names, data.new_classes)
                metrics["test"][moment] = scores
        if test := data.source_test:
            metrics["source_test"] = {
                moment: float((predicted_names(scored, test.images) == test.labels).mean())
                for moment, scored in (("before", parent.classifier), ("after", classifier))
            }
        return metrics | {"export": job.export(classifier)}

    run = job.run(work)
    job.say(_summary(run, config.upgrades))
    return run


def _train(job: Job, source: Source) -> Model:
    job.say(source.describe())
    classifier = Classifier(
        source.architecture, job.session.rng("source networks"), job.config.precision
    )
    recipe = job.config.recipe
    model = train_source(classifier, *source.labeled, recipe, job.session)
    classifier.novelty = model.novelty(classifier, source.typical_images)
    return model


def _upgrade(job: Job, method: Method, parent: Model, data: UpgradeData) -> Model:
    target = data.target()
    job.say(
        f"Target: {len(target.images):,} distinct images, {len(target.shot_rows)} of them shots; "
        f"{len(data.new_classes)} new classes."
    )
    model = method(parent, target, job.session)
    known = parent.classifier.novelty if target.only_shots else target.images
    assert known is not None
    model.classifier.novelty = model.novelty(model.classifier, known)
    rng, classifier = job.session.rng("health"), model.classifier
    step = Step(
        parent,
        parent.classifier,
        classifier,
        target.images[: 0 if target.only_shots else None],
        Augmentation.named(job.session.augment).mild(),
        earlier=parent.stand_ins.sample(1000, rng) if len(parent.stand_ins) else None,
        shots=(target.images[target.shot_rows], target.shot_labels),
    )
    job.judge(measure(step, rng))
    return model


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
