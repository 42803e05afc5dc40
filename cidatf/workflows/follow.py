"""The F2L job: follow a sequence of domains, from a source or from an earlier run."""

from typing import Any

import numpy as np

from cidatf.baselines.sequence_methods import method_of
from cidatf.config import INHERITED, FollowConfig
from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Domain
from cidatf.evaluation.health import Step, measure
from cidatf.evaluation.scores import predicted_names
from cidatf.evaluation.sequence import neighbour_agreement, summarise
from cidatf.f2l.follow import Follower
from cidatf.f2l.state import State
from cidatf.networks.classifier import Classifier
from cidatf.results import Run
from cidatf.workflows import sequence_state
from cidatf.workflows.follow_inputs import SequenceData
from cidatf.workflows.inputs import Source
from cidatf.workflows.runs import Job, closing_lines

ROLES = ("generalist", "specialist")


def run_follow(config: FollowConfig) -> Run:
    data = SequenceData.read(config)
    job = Job(config, "f2l", data.origin, data.domains)
    run = job.run(lambda: _follow(config, data, job))
    job.say(_summary(run))
    return run


def _follow(config: FollowConfig, data: SequenceData, job: Job) -> dict[str, Any]:
    origin, source = data.origin, data.source.labeled if data.source else None
    method = method_of(config, origin.architecture.backbone is not None, source)
    follower = Follower(method, config, job.session)
    metrics: dict[str, Any] = {
        "method": config.method,
        "recipe": config.recipe,
        "seed": config.seed,
    }
    domains: list[dict[str, Any]] = []
    if isinstance(origin, Source):
        job.say(origin.describe())
        classifier = Classifier(
            origin.architecture, job.session.rng("source networks"), config.precision
        )
        state = follower.from_source(classifier, *origin.labeled)
        classifier.novelty = state.model.novelty(classifier, origin.typical_images)
        metrics["source"] = job.check_source(origin, classifier)
    elif sequence_state.is_sequence(origin):
        state = sequence_state.load_state(origin, config.precision)
        domains = list(origin.lineage.runs[-1]["domains"])
    else:
        state = follower.from_model(origin.model(config.precision))
    domains.append(_merge(domains.pop() if domains else {}, _accuracies(state, data.tests)))
    exports = [] if data.targets else [_export(job, state)]
    parent = {"parent": state.model.classifier.arrays()} if data.targets else {}
    if isinstance(origin, Source):
        job.show(None, state.model.classifier, origin.train, data.tests[0])
    kept_verdict = job.verdict["level"]
    for target in data.targets:
        if job.stopped:
            break
        job.say(f"Domain {state.domains}: {len(target):,} distinct images, {target.origin}.")
        moved = _step(job, follower, state, target)
        job.show(state.model.classifier, moved.model.classifier, target, data.tests[state.domains])
        if job.stopped:
            metrics["stopped_at"] = state.domains
            break
        state, kept_verdict = moved, job.verdict["level"]
        domains.append(_label_free(config, state, target) | _accuracies(state, data.tests))
        exports.append(_export(job, state))
    job.lineage.runs[-1] |= {
        "settings": {name: getattr(config, name) for name in INHERITED},
        "domains": domains,
    }
    job.save(state.model, sequence_state.extras_of(state) | parent, kept_verdict)
    metrics |= {"classes": list(state.specialist.class_names), "memory_images": len(state.memory)}
    metrics["label_free"] = {
        name: [domain.get(name) for domain in domains] for name in ("plasticity", "stability")
    }
    if any(data.tests):
        matrices = {
            role: [(domain[role] + [None] * len(domains))[: len(domains)] for domain in domains]
            for role in ROLES
        }
        metrics["test"] = {
            role: {"matrix": matrix, **summarise(matrix, matrices["specialist"])}
            for role, matrix in matrices.items()
        }
    return metrics | {"exports": [paths for paths in exports if paths]}


def _step(job: Job, follower: Follower, state: State, target: Domain) -> State:
    """Takes in one domain, and judges the result."""
    supervised = follower.config.extra_labels
    oracle = target.positions(state.specialist.class_names) if supervised else None
    moved = follower.step(state, target.images, oracle)
    if follower.method.align is None:
        return moved
    for classifier in set(_classifiers(moved).values()):
        classifier.novelty = moved.model.novelty(classifier, target.images)
    step = Step(
        state.model,
        state.specialist,
        moved.model.classifier,
        target.images,
        Augmentation.named(job.session.augment).mild(),
        earlier=(state.memory.images, state.memory.labels),
    )
    values = measure(step, job.session.rng("health"))
    if supervised:
        # With true labels, it does no harm that a domain is far from the last.
        of_distance = ("recognised", "resemblance", "shapes")
        values = {name: value for name, value in values.items() if name not in of_distance}
    job.judge(values, f"Domain {state.domains}: ")
    return moved


def _classifiers(state: State) -> dict[str, Classifier]:
    return dict(zip(ROLES, (state.model.classifier, state.specialist), strict=True))


def _export(job: Job, state: State) -> dict[str, str]:
    paths = {r: job.export(c, r, str(state.domains)) for r, c in _classifiers(state).items()}
    return {role: path for role, path in paths.items() if path}


def _accuracies(state: State, tests: list[Domain | None]) -> dict[str, list[float | None]]:
    """A row of each accuracy matrix."""

    def row(classifier: Classifier) -> list[float | None]:
        return [
            float((predicted_names(classifier, test.images) == test.labels).mean())
            if test
            else None
            for test in tests
        ]

    rows = {classifier: row(classifier) for classifier in set(_classifiers(state).values())}
    return {role: rows[classifier] for role, classifier in _classifiers(state).items()}


def _merge(stored: dict[str, Any], rows: dict[str, list[float | None]]) -> dict[str, Any]:
    """Keeps what an earlier run measured on the tests that this run was not given."""
    for role, row in rows.items():
        for column, accuracy in enumerate(stored.get(role, [])[: len(row)]):
            row[column] = accuracy if row[column] is None else row[column]
    return stored | rows


def _label_free(config: FollowConfig, state: State, target: Domain) -> dict[str, float]:
    served = state.model.classifier
    scores = {"plasticity": neighbour_agreement(served, target.images)}
    _, held_out = state.memory.split()
    held_out = held_out.take(held_out.domains < state.domains - 1)
    # A generalist trains on the whole memory, so only these methods have unseen rows.
    if config.method in ("bobu", "grcl") and len(held_out):
        predicted = served.probabilities(held_out.images).argmax(axis=1)
        scores["stability"] = float(np.mean(predicted == held_out.labels))
    return scores


def _summary(run: Run) -> str:
    def cells(values: list[float | None]) -> str:
        return "".join("      -" if value is None else f"{value:7.3f}" for value in values)

    lines, metrics = [""], run.metrics
    distinct_roles = ROLES if metrics["method"] in ("f2l", "supervised_generalist") else ROLES[:1]
    for role in distinct_roles if "test" in metrics else ():
        scores = dict(metrics["test"][role])
        matrix = scores.pop("matrix")
        title = f"{metrics['method']} {role}" if len(distinct_roles) > 1 else metrics["method"]
        lines.append(f"Accuracy of {title}")
        lines.append(f"{'on':>10}" + "".join(f"{f'D{j}':>7}" for j in range(len(matrix))))
        lines += [f"{f'after D{i}':>10}{cells(row)}" for i, row in enumerate(matrix)]
        lines += ["  " + "  ".join(f"{n} {cells([v]).strip()}" for n, v in scores.items()), ""]
    if stopped := metrics.get("stopped_at"):
        lines.append(f"Stopped at domain {stopped}. The model is that of domain {stopped - 1}.")
    lines += closing_lines(run)
    for role, path in metrics["exports"][-1].items() if metrics["exports"] else ():
        lines.append(f"Export   {path} ({role})")
    return "\n".join(lines)
