"""The F2L job: follow a sequence of domains, from a source or from an earlier run."""

import dataclasses
from typing import Any

import numpy as np

from cidatf.checks.check import Observations
from cidatf.checks.scores import predicted_names
from cidatf.checks.sequence import neighbour_agreement, summarise
from cidatf.checks.verdict import OF_ADAPTATION
from cidatf.commands.job import Job, closing_lines, image_counts
from cidatf.config import INHERITED, FollowConfig
from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Domain
from cidatf.learn.adaptation.target import Target
from cidatf.learn.f2l import storage as sequence_state
from cidatf.learn.f2l.follow import Follower
from cidatf.learn.f2l.state import State
from cidatf.learn.finishing import finished
from cidatf.learn.first_model import first_model
from cidatf.learn.inputs.follow import SequenceData
from cidatf.learn.inputs.source import Source
from cidatf.model.classifier import Classifier
from cidatf.reports.report import Subject
from cidatf.research.methods import alignment_of
from cidatf.results import Run
from cidatf.service.folder import ROLES


def run_follow(config: FollowConfig) -> Run:
    data = SequenceData.read(config)
    job = Job(config, "f2l", data.recipe, data.origin, data.domains)
    run = job.run(lambda: _follow(config, data, job))
    job.say(_summary(run))
    return run


def _follow(config: FollowConfig, data: SequenceData, job: Job) -> dict[str, Any]:
    origin, source = data.origin, data.source.labeled if data.source else None
    follower = Follower(data.recipe, alignment_of(data.recipe.adapt, source), job.session)
    metrics: dict[str, Any] = {
        "method": config.method,
        "recipe": config.recipe,
        "seed": config.seed,
    }
    job.announce(origin.architecture.class_names)
    domains: list[dict[str, Any]] = []
    if isinstance(origin, Source):
        model, metrics["source"] = first_model(job, origin, data.texts)
        state = follower.from_source(model, *origin.labeled)
    elif sequence_state.is_sequence(origin):
        state = sequence_state.load_state(origin, config.precision)
        domains = list(origin.lineage.runs[-1]["domains"])
    else:
        state = follower.from_model(origin.model(config.precision))
    domains.append(_merge(domains.pop() if domains else {}, _accuracies(state, data.tests)))
    job.facts["images"] = image_counts(origin, targets=data.targets, shots=data.shots)
    exports = [] if data.targets else [_export(job, state)]
    parent = state.model if data.targets else None
    if isinstance(origin, Source):
        job.show(Subject(None, state.model.classifier, origin.train, data.tests[0]))
    standing = job.standing
    for target, shots in zip(data.targets, data.shots, strict=True):
        if job.stopped:
            break
        job.say(f"Domain {state.domains}: {len(target):,} distinct images, {target.origin}.")
        moved = _step(job, follower, state, target, shots, data.tests)
        before, after = state.model.classifier, moved.model.classifier
        job.show(Subject(before, after, target, data.tests[state.domains]))
        if job.stopped:
            metrics["stopped_at"] = state.domains
            break
        state, standing = moved, job.standing
        domains.append(_label_free(config, state, target) | _accuracies(state, data.tests))
        exports.append(_export(job, state))
    settings = {name: getattr(config, name) for name in INHERITED}
    facts = {"settings": settings, "domains": domains, **standing}
    job.save(state.model, parent, facts, sequence_state.extras_of(state))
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


def _step(
    job: Job,
    follower: Follower,
    state: State,
    target: Domain,
    shots: Domain | None,
    tests: list[Domain | None],
) -> State:
    """Takes in one domain, and judges the result."""
    supervised = follower.recipe.adapt.alignment == "supervised"
    oracle = target.positions(state.model.class_names) if supervised else None
    seen_by_training = Target.unlabeled(target.images)
    if shots:
        seen_by_training = Target.of(target.images, *shots.labeled_by(state.model.class_names), ())
    moved = follower.step(state, seen_by_training, oracle)
    if follower.align is None:
        return moved
    purpose = f"domain {state.domains} finishing"
    model, _ = finished(
        moved.model, state.model, seen_by_training, shots, job.session, None, purpose
    )
    specialist = model if moved.specialist is moved.model else moved.specialist
    moved = dataclasses.replace(moved, model=model, specialist=specialist)
    names, test = moved.model.class_names, tests[state.domains]
    # A method with no memory does not mean to keep earlier domains.
    earlier = tests[: state.domains] if len(moved.memory) else []
    seen = Observations(
        moved.model,
        state.model,
        Observations.sample(target.images, len(names), job.session.rng("health")),
        Augmentation.named(job.session.augment).mild(),
        test=test.labeled_by(names) if test else None,
        earlier_tests=[each.labeled_by(names) for each in earlier if each],
    )
    job.judge(OF_ADAPTATION, seen, f"Domain {state.domains}: ")
    return moved


def _export(job: Job, state: State) -> dict[str, str]:
    paths = {
        r: job.export(m, r, str(state.domains)) for r, m in sequence_state.models_of(state).items()
    }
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

    rows = {model: row(model.classifier) for model in set(sequence_state.models_of(state).values())}
    return {role: rows[model] for role, model in sequence_state.models_of(state).items()}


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
    # Only a search keeps these rows from being replayed; elsewhere the score flatters.
    if config.method in ("bobu", "grcl") and len(held_out):
        predicted = served.labels(held_out.images)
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
