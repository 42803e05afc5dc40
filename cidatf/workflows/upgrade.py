"""The CIDA job: train a source model, upgrade a model, or both."""

from typing import Any

from cidatf.checks.check import Observations, Reference
from cidatf.checks.label_free import OF_DISTANCE, OF_TRAINING
from cidatf.checks.scores import accuracies, predicted_names
from cidatf.cida.upgrade import Upgraded
from cidatf.config import CidaConfig
from cidatf.data.augmentation import Augmentation
from cidatf.errors import some
from cidatf.model.model import Model
from cidatf.reports.report import Subject
from cidatf.results import Run
from cidatf.workflows.first_model import first_model
from cidatf.workflows.inputs import Source
from cidatf.workflows.job import Job, closing_lines
from cidatf.workflows.methods import UpgradeMethod, upgrade_method
from cidatf.workflows.upgrade_inputs import UpgradeData

_REPLAYED_FOR_CHECKS = 1000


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
        parent, metrics["source"] = first_model(job, origin)
    else:
        parent = origin.model(config.precision)
    result = _upgrade(job, method, parent, data) if config.upgrades else Upgraded(parent)
    facts = {
        "upgrade": name,
        "verdict": job.verdict["level"],
        "settings": {"augment": config.augment},
    }
    model = job.save(result.model, parent if config.upgrades else None, facts)
    before, after = parent.classifier, model.classifier
    if shown := data.unlabeled or data.shots:
        job.show(Subject(before, after, shown, data.test, result.pseudo_labeled))
    elif isinstance(origin, Source):
        job.show(Subject(None, after, origin.train, data.test))
    metrics |= {"classes": list(data.class_names), "new_classes": list(data.new_classes)}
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
    return metrics | {"export": job.export(model)}


def _upgrade(job: Job, method: UpgradeMethod, parent: Model, data: UpgradeData) -> Upgraded:
    target = data.target()
    job.say(
        f"Target: {len(target.images):,} distinct images, {len(target.shot_rows)} of them shots; "
        + (f"new classes: {some(data.new_classes, 100)}." if data.new_classes else "no new class.")
    )
    result = method(parent, target, job.recipe, job.session)
    rng, gaussians = job.session.rng("health"), parent.replayable
    earlier = gaussians.sample(_REPLAYED_FOR_CHECKS, rng) if len(gaussians) else None
    unlabeled = target.images[: 0 if target.only_shots else None]
    seen = Observations(
        result.model,
        Observations.sample(unlabeled, len(data.class_names), rng),
        Augmentation.named(job.session.augment).mild(),
        shots=(target.images[target.shot_rows], target.shot_labels),
    )
    job.judge([*OF_TRAINING, *OF_DISTANCE], seen, Reference(parent, parent.classifier, earlier))
    return result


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
