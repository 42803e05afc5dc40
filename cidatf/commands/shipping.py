"""Takes a run's candidate to the gate: compares it with the model in service, and saves it."""

import dataclasses
from collections.abc import Callable
from typing import Any

from cidatf.checks.compare import Decider, Evidence, Incumbent, compare
from cidatf.checks.decisions import judge_decisions
from cidatf.checks.student import Exam, judge_student
from cidatf.checks.verdict import OF_DISTANT_MODELS, Verdict, stated, worst
from cidatf.commands.comparison import draw_comparison, pair_of
from cidatf.commands.deciding import trial_of, with_point
from cidatf.commands.incumbents import (
    large_incumbent,
    parent_incumbent,
    served_incumbent,
    with_margin,
)
from cidatf.commands.job import Job, Metrics
from cidatf.commands.run_folder import REPORT, RunFolder
from cidatf.commands.standing import (
    drift_command,
    promote_command,
    restate_report,
    way_out,
    with_decision,
)
from cidatf.config.shared import ReadingConfig
from cidatf.data.domain import Domain
from cidatf.errors import InputError, noted_warnings, warn
from cidatf.learn.candidate import Candidate
from cidatf.model.folder import ModelFolder, save_model
from cidatf.model.lineage import Lineage, now
from cidatf.model.manifest import METRICS
from cidatf.reports.report import Subject, report
from cidatf.reports.student import student_lines
from cidatf.reports.trade import point_lines, point_scores
from cidatf.results import HELD, IN_SERVICE, NOT_EXPORTED, Run
from cidatf.service.folder import Version
from cidatf.service.gate import Decision, Grounds, newest_exports, objections, owed_point, promote
from cidatf.storage.atomic import write_text

_UNPROVEN = (
    "It goes on from a model that was held or taken back, so being like that proves nothing. "
    "Go on from the model in service, or give labels."
)
_IN_PLACE_OF_LARGE = (
    "Its student would take the place of a large model, and was checked on this run's images "
    "alone. Give the student's own --export_dir, or use `cidatf distill`."
)
_UNLIKE = (
    "It cannot be checked against what the model in service remembers, and its test may be of "
    "another domain than the one served. Only labels that show it to be better let it in."
)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A candidate, as far as its own command can judge it.

    Attributes:
        against: The key of the model that the `verdict` compared it with, if that is one model.
        evidence: To compare it with another on. None keeps the verdict, whatever is in service.
        images: Unlabeled ones, for the sheet of a model that is held.
        setback: The verdict on a later model of this run, which was dropped. The run has then
            failed, and changes nothing in service.
        exam: What the candidate's student is judged on. The `verdict` is on its teacher.
        test: Labeled images of any class, prepared for the model that answers. They set its
            operating point, and judge its decisions.
    """

    candidate: Candidate
    verdict: Verdict
    metrics: Metrics
    against: str | None
    evidence: Evidence | None = None
    images: Domain | None = None
    subject: Subject | None = None
    setback: Verdict | None = None
    exam: Exam | None = None
    test: Domain | None = None


Work = Callable[[], Outcome]


def ship(job: Job, work: Work) -> Run:
    return job.run(work, lambda outcome: _conclude(job, outcome), lambda done: _again(job, done))


def save_early(job: Job, candidate: Candidate) -> None:
    """So that the model is of use while large tests are scored. It stays held until they are."""
    unscored = stated("doubtful", "Its run has not finished.")
    step = _step(job, candidate, unscored, None) | {"held": True, "passed": False}
    _save(job.folder, candidate, job.ancestry.extended(step))


def _conclude(job: Job, outcome: Outcome) -> tuple[str, Metrics]:
    candidate, test = with_point(job, outcome.candidate, outcome.test)
    outcome, served = dataclasses.replace(outcome, candidate=candidate, test=test), job.in_service()
    verdict, against = _judged(job, outcome, served)
    parts = (
        {"teacher": verdict, "student": _of_student(job, outcome, served)} if outcome.exam else {}
    )
    verdict = worst(*parts.values()) if parts else verdict
    verdict = worst(decisions := _of_decisions(job, outcome, served), verdict)
    step = _step(job, candidate, verdict, against)
    step |= {role: {"verdict": v["level"], "forgets": v["forgets"]} for role, v in parts.items()}
    if candidate.student and decisions["level"] != "ok":
        step["student"] = step.get("student", {"forgets": []}) | {"verdict": verdict["level"]}
    lineage = _with_standing(job, candidate, step)
    verdict = worst(outcome.setback, verdict) if outcome.setback else verdict
    is_failure = verdict["level"] == "failed" and not job.config.force
    folder = job.folder.for_failure() if is_failure else job.folder
    _save(folder, candidate, lineage)
    job.keeper.conclude(lineage, verdict["level"], has_setback=bool(outcome.setback))
    service = {"status": NOT_EXPORTED, "key": lineage.key}
    exports: Metrics = {"exports": []} if candidate.extras else {"export": None}
    metrics = outcome.metrics | exports | {"verdict": verdict, "service": service}
    if point := candidate.point:
        trial = trial_of(candidate.served.predictor, outcome.test) if outcome.test else None
        metrics["point"] = point_scores(point, trial)
    if job.config.export and not outcome.setback:
        metrics = _at_the_gate(job, folder, ModelFolder(folder.model), metrics)
    if metrics["service"]["status"] == HELD:
        metrics["service"]["comparison"] = _comparison(job, folder, outcome, lineage)
    metrics["warnings"] = noted_warnings()
    if outcome.subject and getattr(job.config, "report", False):
        title = f"{lineage.last['run']} ({metrics['method']})"
        closing = closing_lines(job, Run(folder.path, metrics))
        steps = [line.removeprefix("Next").strip() for line in closing if line.startswith("Next ")]
        shown = metrics | {"losses": job.session.histories, "next": steps[0] if steps else None}
        shown["is_distant"] = bool(candidate.parent and served and served.key != job.ancestry.key)
        explains = getattr(job.config, "explain", False)
        write_text(
            folder.report,
            report(title, shown, outcome.subject, candidate.model.predictor, explains),
        )
    return job.finish(folder, metrics)


def _judged(job: Job, outcome: Outcome, served: Version | None) -> tuple[Verdict, str | None]:
    """The verdict that counts, and the key of the model that it is against."""
    verdict, against, model = outcome.verdict, outcome.against, outcome.candidate.model
    if outcome.evidence is None:
        return verdict, against
    if served and served.key not in (against, outcome.candidate.key(job.ancestry.key)):
        place, against = "Against the model in service: ", served.key
        try:
            incumbent = _incumbent(job, outcome.candidate, served)
            checks = () if model.classifier.architecture.knows_good_parts else OF_DISTANT_MODELS
            direct = compare(model, incumbent, outcome.evidence, place, checks)
            if direct["vouched"] and incumbent.model is None:
                direct = worst(direct, stated("doubtful", _UNLIKE))
        except InputError as error:
            direct = stated("doubtful", f"{place}{error}.")
        # What it forgets is what the model in service knows, whatever its parent knew.
        verdict = direct if direct["vouched"] else worst(verdict | {"forgets": []}, direct)
    if not verdict["vouched"] and not _is_proven(job, served):
        verdict = worst(stated("doubtful", _UNPROVEN), verdict)
    return verdict, against


def _incumbent(job: Job, candidate: Candidate, served: Version) -> Incumbent:
    if candidate.parent and job.parent and served.key == job.ancestry.key:
        return _parent(job, candidate)
    return served_incumbent(served, candidate.model, _unjudged(job, candidate))


def _parent(job: Job, candidate: Candidate) -> Incumbent:
    assert candidate.parent is not None
    stored = job.parent.folder if job.parent else None
    decider = stored and stored.point and Decider.of(stored.served_predictor(), candidate.served)
    return dataclasses.replace(Incumbent.of(candidate.parent), decider=decider or None)


def _of_decisions(job: Job, outcome: Outcome, served: Version | None) -> Verdict:
    """Against the model in service, or else its parent. New thresholds are the user's choice."""
    candidate, lineage = outcome.candidate, _unjudged(job, outcome.candidate)
    is_edit, stored = job.method == "edit", job.parent and job.parent.folder
    is_rethresholded = served and served.key in job.ancestry.keys_through_edits()
    if not candidate.point or (is_edit and (not outcome.test or is_rethresholded)):
        return stated("ok")
    if served:
        incumbent = served_incumbent(served, candidate.served, lineage)
    elif candidate.parent:
        incumbent = _parent(job, candidate)
    elif stored and stored.is_distilled and stored.has("parent") and not stored.point:
        # A student's first decisions, which its teacher's must judge.
        incumbent = parent_incumbent(stored)
    else:
        return stated("ok")
    return judge_decisions(outcome.test, candidate.served, with_margin(incumbent, lineage, served))


def _unjudged(job: Job, candidate: Candidate) -> Lineage:
    return job.ancestry.extended({"method": job.method, **candidate.facts})


def _of_student(job: Job, outcome: Outcome, served: Version | None) -> Verdict:
    """Against the student that it would replace or, where there is none, against its teacher."""
    candidate, exam, lineage = outcome.candidate, outcome.exam, _unjudged(job, outcome.candidate)
    assert exam is not None
    if served and "teacher" in served.record:
        verdict = judge_student(exam, served_incumbent(served, candidate.served, lineage))
    elif exam.earlier_student and not served:
        verdict = judge_student(exam, Incumbent.of(exam.earlier_student))
    else:
        verdict = judge_student(exam, dataclasses.replace(exam.teacher, margin=lineage.margin))
        if exam.earlier_student:
            verdict = worst(stated("doubtful", _IN_PLACE_OF_LARGE), verdict)
    earlier = job.ancestry.last.get("student", {})
    if (
        exam.earlier_student
        and earlier.get("verdict", "ok") != "ok"
        and not _is_proven(job, served)
    ):
        # It has the same network and memory, and so the same gaps.
        lacks = stated("doubtful", _UNPROVEN, *earlier["forgets"]) | {"forgets": earlier["forgets"]}
        verdict = worst(lacks, verdict)
    return verdict


def _is_proven(job: Job, served: Version | None) -> bool:
    """Whether the parent is a model that a child may take after."""
    if job.parent is None:
        return True
    key, step = job.ancestry.key, job.ancestry.last
    if served and key in job.serving.rolled_back():
        return False
    if job.parent.is_cleared or (served and job.serving.has_had(key)):
        return True
    return step["passed"] and (served is None or step["verdict"] == "ok")


def _step(job: Job, candidate: Candidate, verdict: Verdict, against: str | None) -> dict[str, Any]:
    return {
        "method": job.method,
        "recipe": getattr(job.config, "recipe", "tuned"),
        "run": job.folder.name,
        "date": now(),
        "key": candidate.key(job.ancestry.key),
        **({"forced": True} if job.config.force else {}),
        "recipe_values": job.recipe.values(),
        **candidate.facts,
        **job.keeper.facts(job.folder.path),
        **({"point": candidate.point.to_dict()} if candidate.point else {}),
        "verdict": verdict["level"],
        "against": against,
        "forgets": verdict["forgets"],
        "notes": verdict["notes"],
    }


def _with_standing(job: Job, candidate: Candidate, step: dict[str, Any]) -> Lineage:
    """The lineage, with whether the gate is going to hold it. That outlasts a move of the run."""
    config, parent, names = job.config, job.parent, candidate.model.class_names
    is_edit, is_proven = "changes" in step, _is_proven(job, job.in_service())
    held = bool(is_edit and parent and not is_proven and job.ancestry.last.get("held"))
    if config.export and not config.force:
        lineage = job.ancestry.extended(step | {"held": held})
        held = bool(objections(job.serving, lineage, names, _grounds(job)))
    is_lenient = step["verdict"] == config.require and is_proven
    is_lenient &= step.get("student", {}).get("verdict", "ok") == "ok"
    passed = (step["verdict"] == "ok" or is_lenient) and not held and (is_proven or not is_edit)
    return job.ancestry.extended(step | {"held": held, "passed": passed})


def _grounds(job: Job) -> Grounds:
    return Grounds(job.config.force, job.config.require)


def _save(folder: RunFolder, candidate: Candidate, lineage: Lineage) -> None:
    folder.retract()
    parent = candidate.parent.predictor if candidate.parent else None
    save_model(folder.model, candidate.model, lineage, parent, candidate.extras, candidate.student)


def _at_the_gate(job: Job, folder: RunFolder, model: ModelFolder, metrics: Metrics) -> Metrics:
    served = job.in_service()
    if served and served.key == model.lineage.key:
        # It went in before this run was killed, or this run made the same model again.
        decision = Decision(newest_exports(job.serving, model))
    else:
        decision = promote(job.serving, model, _grounds(job))
    return with_decision(metrics, folder.path, job.serving, decision)


def _again(job: Job, metrics: Metrics) -> Metrics:
    """Takes a finished run to a serving folder that has not had it. So no rollback is undone."""
    if not job.config.export or "stopped_at" in metrics:
        return metrics
    model = ModelFolder(job.folder.model)
    # The run may have been moved since, and its lineage keeps the first path.
    job.serving.require_own(model.lineage)
    if job.serving.has_had(model.lineage.key):
        return metrics
    is_cleared = metrics.get("service", {}).get("status") == IN_SERVICE
    grounds = dataclasses.replace(_grounds(job), is_cleared=is_cleared)
    metrics = {"service": {"key": model.lineage.key}} | metrics
    metrics = with_decision(
        metrics, job.folder.path, job.serving, promote(job.serving, model, grounds)
    )
    job.folder.record(metrics)
    restate_report(job.folder.path, job.serving, metrics)
    return metrics


def _comparison(job: Job, folder: RunFolder, outcome: Outcome, lineage: Lineage) -> dict[str, Any]:
    """With the model in service or, where there is none, with the parent."""
    candidate, served = outcome.candidate, job.in_service()
    if not outcome.images or owed_point(job.serving, lineage):
        return {}
    pair = pair_of(lineage.key, served.key if served else None)
    try:
        if served and candidate.student:
            incumbent = served_incumbent(served, candidate.student, lineage)
        elif served:
            incumbent = _incumbent(job, candidate, served)
        elif not candidate.parent:
            return {}
        elif candidate.student and isinstance(job.config, ReadingConfig):
            incumbent = large_incumbent(candidate.parent, job.config)
        else:
            incumbent = _parent(job, candidate)
        incumbent = with_margin(incumbent, lineage, served)
        return draw_comparison(folder.path, pair, outcome.images, candidate.served, incumbent)
    except InputError as error:
        warn(f"no sheet to compare the two models on could be drawn: {error}")
        return {}


def closing_lines(job: Job, run: Run) -> list[str]:
    path, verdict, service = run.output_dir, run.metrics["verdict"], run.metrics.get("service", {})
    lines = [
        *student_lines(run.metrics),
        *point_lines(run.metrics.get("point")),
        f"Verdict  {run.verdict}",
    ]
    lines += [f"  {reason}" for reason in (*verdict["reasons"], *verdict.get("notes", ()))]
    if path != job.folder.path:
        lines.append(f"Kept     the earlier model in {job.folder.path}, since this one failed")
    lines += [f"Model    {path / 'model'}", f"Metrics  {path / METRICS}"]
    lines += [f"Report   {path / REPORT}"] * (path / REPORT).is_file()
    if run.held:
        lines += [f"Held     {reason}" for reason in service["reasons"]]
        return lines + way_out(path, job.serving, ModelFolder(path), service.get("comparison", {}))
    if "stopped_at" in run.metrics:
        lines.append("Service  Nothing has changed. The model is that of the last good domain.")
        return lines
    exports = (run.metrics.get("exports") or [{"": run.metrics.get("export")}])[-1]
    lines += [f"Export   {p}{f' ({role})' if role else ''}" for role, p in exports.items() if p]
    if not any(exports.values()):
        names, lineage = (model := ModelFolder(path)).architecture.class_names, model.lineage
        if owed_point(job.serving, lineage) or objections(job.serving, lineage, names, Grounds()):
            return lines + way_out(path, job.serving, model, {})
        return [*lines, f"Next     {promote_command(path, job.serving, job.ancestry)}"]
    served = job.serving.in_service()
    if served and served.key == service.get("key"):
        lines.append(
            f"Service  It is in service, as version {served.number} of {job.serving.path}."
        )
    return [*lines, f"Next     {drift_command(job.serving)}"]
