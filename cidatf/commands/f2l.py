"""`f2l`: follow a sequence of domains, from a source or from an earlier run."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from cidatf.checks.label_free import advice_on_adaptation
from cidatf.checks.scores import predicted_names
from cidatf.checks.sequence import neighbour_agreement, summarise
from cidatf.checks.verdict import Verdict, stated, worst
from cidatf.commands.comparison import targets_shown, tests_shown
from cidatf.commands.job import Job
from cidatf.commands.opening import open_parent
from cidatf.commands.shipping import Outcome, closing_lines, ship
from cidatf.commands.source import image_counts, trained_source
from cidatf.commands.students import with_next_student
from cidatf.config.learning import FollowConfig
from cidatf.config.values import INHERITED
from cidatf.data.domain import Domain, Labeled
from cidatf.errors import warn
from cidatf.learn.candidate import Candidate
from cidatf.learn.f2l import storage
from cidatf.learn.f2l.alignment import Align, alignment_named
from cidatf.learn.f2l.follow import Follower
from cidatf.learn.f2l.state import State
from cidatf.learn.follow import DefaultFollower
from cidatf.learn.inputs.follow import SequenceData
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.inputs.source import Source
from cidatf.model.classifier import Classifier
from cidatf.recipes import SpecialistRecipe
from cidatf.reports.evaluation import sequence_lines
from cidatf.reports.report import Subject
from cidatf.results import Run
from cidatf.service.folder import ROLES

AnyFollower = DefaultFollower | Follower
AlignmentOf = Callable[[SpecialistRecipe, Labeled | None], Align | None]


def _own_alignment(recipe: SpecialistRecipe, source: Labeled | None) -> Align | None:
    return alignment_named(recipe.alignment) if recipe.alignment else None


def run_follow(config: FollowConfig, alignment_of: AlignmentOf = _own_alignment) -> Run:
    """`alignment_of` is given for a method that F2L is compared with."""
    parent = open_parent(config)
    data = SequenceData.read(config, parent.folder if parent else None)
    job = Job.of(config, "f2l", data.recipe, parent or data.first_source, data.domains)

    def work() -> Outcome:
        if config.uses_default_learner:
            return _follow(config, data, job, DefaultFollower(data.recipe, job.session))
        align = alignment_of(data.recipe.adapt, data.source.labeled if data.source else None)
        return _follow(config, data, job, Follower(data.recipe, align, job.session))

    run = ship(job, work)
    job.say("\n".join(["", *sequence_lines(run.metrics), *closing_lines(job, run)]))
    return run


def _start(
    config: FollowConfig, data: SequenceData, job: Job, follower: AnyFollower
) -> tuple[State, Verdict, dict[str, Any], list[dict[str, Any]]]:
    """The state before the first target, its verdict and metrics, and its domains' scores."""
    if isinstance(origin := data.origin, Source):
        job.keeper.keep_source(origin)
        model, verdict, scores = trained_source(job, origin, data.texts, config.precision)
        return follower.from_source(model, *origin.labeled), verdict, {"source": scores}, [{}]
    if storage.is_sequence(origin):
        domains = list(origin.lineage.last["domains"])
        return storage.load_state(origin, config.precision), stated("ok"), {}, domains
    if origin.has("specialist"):
        warn("the run of the model in service is gone, so Gaussians stand in for its stored images")
    return follower.from_model(origin.model(config.precision)), stated("ok"), {}, [{}]


def _follow(config: FollowConfig, data: SequenceData, job: Job, follower: AnyFollower) -> Outcome:
    state, verdict, metrics, domains = _start(config, data, job, follower)
    first, subject, setback = state, None, None
    shown = tests_shown(job.keeper, None, data.tests[: state.domains])
    for earlier_test in data.tests[: state.domains]:
        job.keeper.keep_earlier(earlier_test)
    domains.append(_merge(domains.pop(), _accuracies(state, data.tests)))
    if isinstance(data.origin, Source):
        subject = Subject(None, state.model.classifier, data.origin.train, data.tests[0])
        own = data.tests[0] or data.origin.held_out
        shown = (
            tests_shown(job.keeper, None, [own])
            if data.targets
            else tests_shown(job.keeper, own, [])
        )
    lessons = []
    for target, shots, others in zip(data.targets, data.shots, data.others, strict=True):
        if verdict["level"] == "failed" and not config.force:
            break
        job.say(f"Domain {state.domains}: {len(target):,} distinct images, {target.origin}.")
        learnt, test = [*job.keeper.learnt], data.tests[state.domains]
        unnamed = f"{job.folder.name} {state.domains}"
        lesson = job.keeper.lesson(Lesson(target, shots), state.model.class_names, (), unnamed)
        moved = follower.follow(state, lesson)
        job.keeper.keep_test(test, lesson.unlabeled)
        job.keeper.keep_typed(others, job.keeper.newest_domain)
        subject = Subject(state.model.classifier, moved.model.classifier, target, test)
        judged, place = stated("ok"), f"Domain {state.domains}: "
        if follower.adapts:
            whole = dataclasses.replace(lesson, unlabeled=target)
            judged = advice_on_adaptation(moved.model, state.model, whole, place)
        if judged["level"] == "failed" and not config.force:
            metrics["stopped_at"], setback = state.domains, judged
            job.keeper.learnt = learnt
            break
        lessons.append(lesson)
        shown += targets_shown(job.keeper, target, unnamed)
        shown += tests_shown(job.keeper, test, [], shown[-1].domain)
        state, verdict = moved, worst(verdict, judged)
        domains.append(_label_free(config, state, target) | _accuracies(state, data.tests))
    facts = {
        "images": image_counts(data.origin, targets=data.targets, shots=data.shots),
        "settings": {name: getattr(config, name) for name in INHERITED},
        "domains": domains,
    }
    parent = first.model if data.targets else None
    candidate = Candidate(state.model, parent, facts, storage.extras_of(state))
    metrics = {"method": config.method, "recipe": config.recipe, "seed": config.seed} | metrics
    metrics |= _metrics(state, domains, data.tests)
    metrics["memory_images"] = len(state.memory) + job.keeper.teaching_images()
    outcome = Outcome(candidate, verdict, metrics, shown, subject, setback)
    unlabeled, typed = [each.unlabeled for each in lessons], [each.typed for each in lessons]
    return with_next_student(job, outcome, unlabeled, typed)


def _metrics(
    state: State, domains: list[dict[str, Any]], tests: list[Domain | None]
) -> dict[str, Any]:
    metrics: dict[str, Any] = {
        "classes": list(state.specialist.class_names),
        "label_free": {n: [each.get(n) for each in domains] for n in ("plasticity", "stability")},
    }
    if any(tests):
        matrices = {
            role: [(domain[role] + [None] * len(domains))[: len(domains)] for domain in domains]
            for role in ROLES
        }
        metrics["test_images"] = [len(test or ()) for test in tests[: len(domains)]]
        metrics["test"] = {
            role: {"matrix": matrix, **summarise(matrix, matrices["specialist"])}
            for role, matrix in matrices.items()
        }
    return metrics


def _accuracies(state: State, tests: list[Domain | None]) -> dict[str, list[float | None]]:
    """A row of each accuracy matrix."""

    def row(classifier: Classifier) -> list[float | None]:
        return [
            float((predicted_names(classifier, test.images) == test.labels).mean())
            if test
            else None
            for test in tests
        ]

    rows = {model: row(model.classifier) for model in {state.model, state.specialist}}
    return dict(zip(ROLES, (rows[state.model], rows[state.specialist]), strict=True))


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
