"""Takes a run's candidate to the gate: compares it with the model in service, and saves it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from cidatf.checks.verdict import Verdict, stated, worst
from cidatf.commands.calibrating import with_audited_confidence
from cidatf.commands.comparison import Comparison, Shown
from cidatf.commands.comparison_sheet import draw_sheet
from cidatf.commands.deciding import trial_of, with_point
from cidatf.commands.domains import note_answers
from cidatf.commands.evidence_file import EvidenceFile
from cidatf.commands.job import Job, Metrics
from cidatf.commands.judging import Case, Judgement, judge
from cidatf.commands.opening import Opened
from cidatf.commands.rivals import Rival, Side, is_sound, rival_of_child
from cidatf.commands.run_folder import RunFolder
from cidatf.commands.standing import (
    next_step,
    promote_command,
    record_admission,
    way_out,
    with_admission,
)
from cidatf.errors import noted_warnings
from cidatf.learn.candidate import Candidate
from cidatf.model.folder import ModelFolder
from cidatf.model.lineage import Lineage, now
from cidatf.model.manifest import METRICS, REPORT
from cidatf.model.saving import save_model
from cidatf.reports.commands import drift_command
from cidatf.reports.promise import point_lines
from cidatf.reports.report import Subject, report
from cidatf.reports.standing import claim_lines
from cidatf.reports.student import student_lines
from cidatf.reports.trade import point_scores
from cidatf.results import NOT_EXPORTED, Run
from cidatf.service.folder import ServingFolder
from cidatf.service.gate import Admission, newest_exports, promote
from cidatf.storage.atomic import read_record, write_text


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A candidate, with what its own command knows of it.

    Attributes:
        advice: Of the checks without labels.
        shown: The images that the run was given, the unlabeled ones first.
        setback: The advice on a later model of this run, which was dropped. The run has then
            failed, and changes nothing in service.
        unseen: The domains of its teacher of which a student was shown too little.
        test: Labeled images of any class, for its operating point.
    """

    candidate: Candidate
    advice: Verdict
    metrics: Metrics
    shown: Sequence[Shown] = ()
    subject: Subject | None = None
    setback: Verdict | None = None
    unseen: Sequence[str] = ()
    test: Shown | None = None


Work = Callable[[], Outcome]


def ship(job: Job, work: Work) -> Run:
    return job.run(work, lambda outcome: _conclude(job, outcome), lambda done: _again(job, done))


def save_early(job: Job, candidate: Candidate) -> None:
    """So that the model is of use while large tests are scored. It stays held until they are."""
    unscored = stated("doubtful", "Its run has not finished.")
    step = _step(job, candidate, unscored) | {"verdict": "doubtful", "held": True}
    _save(job.folder, candidate, job.ancestry.extended(step), {"verdict": unscored})


def _conclude(job: Job, outcome: Outcome) -> tuple[str, Metrics]:
    if job.method != "edit":
        candidate, test = with_point(job, with_audited_confidence(job.keeper, outcome.candidate))
        outcome = dataclasses.replace(outcome, candidate=candidate, test=test)
    candidate, config = outcome.candidate, job.config
    step = _step(job, candidate, outcome.advice)
    comparison, judged = _judged(job, outcome, job.ancestry.extended(step))
    verdict, objections = judged.verdict, judged.grounds.objections
    if config.export:
        is_held = bool(objections) and not config.force
    else:
        is_held = bool(objections) and not judged.enters_empty_folder
    step |= {"verdict": verdict["level"], "held": is_held}
    verdict = verdict | worst(outcome.setback, verdict) if outcome.setback else verdict
    is_failure = verdict["level"] == "failed" and not config.force
    folder = job.folder.for_failure() if is_failure else job.folder
    step |= comparison.rival.whereabouts(folder.path) if comparison else {}
    lineage = job.ancestry.extended(step)
    service: Metrics = {"status": NOT_EXPORTED, "key": lineage.key}
    service["claims"] = judged.decision.table()
    exports: Metrics = {"exports": []} if candidate.extras else {"export": None}
    metrics = outcome.metrics | exports | {"verdict": verdict, "service": service}
    if point := candidate.point:
        trial = trial_of(candidate.served.predictor, outcome.test.images) if outcome.test else None
        metrics["point"] = point_scores(point, trial)
    _save(folder, candidate, lineage, metrics)
    job.keeper.conclude(lineage, verdict["level"], has_setback=bool(outcome.setback))
    if job.method != "edit":
        note_answers(job.keeper, lineage.key, lambda: candidate.served.predictor)
    if comparison and objections and not (config.force or outcome.setback):
        service["comparison"] = draw_sheet(comparison, judged.answers, judged.decision, folder.path)
    if comparison:
        comparison.file.write(folder.path)
    model = ModelFolder(folder.model)
    if config.export and not outcome.setback:
        metrics = with_admission(metrics, folder.path, job.serving, _admitted(job, model, judged))
    if metrics["service"].get("reasons") or (objections and not config.export):
        sheet = service.get("comparison", {})
        metrics["service"]["way_out"] = way_out(
            folder.path, job.serving, model, judged.decision, sheet
        )
    metrics["warnings"] = noted_warnings()
    _write_report(job, folder, outcome, metrics)
    return job.finish(folder, metrics)


def _step(job: Job, candidate: Candidate, advice: Verdict) -> dict[str, Any]:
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
        "advice": advice,
    }


def _judged(job: Job, outcome: Outcome, lineage: Lineage) -> tuple[Comparison | None, Judgement]:
    candidate, served = outcome.candidate, job.in_service()
    # With --noexport, the usual folder may be an unrelated model's.
    folder = job.serving if served else ServingFolder(job.folder.path / "no folder")
    comparison = None
    if rival := _rival(job, candidate, lineage):
        keeper = dataclasses.replace(job.keeper, lineage=lineage, serving=folder, learnt=[])
        side, file = Side.of(candidate.served), _earlier_evidence(job, outcome, lineage)
        comparison = Comparison(keeper, candidate.model.class_names, lambda: side, rival, file)
        if not comparison.is_edit_of_rival:
            comparison.add_stand_ins(outcome.unseen)
            for shown in filter(None, (*outcome.shown, outcome.test)):
                (comparison.add if shown.is_new else comparison.add_earlier_test)(shown)
            comparison.add_stored()
        comparison.spend_labels(job.parent.home if job.parent else None)
    is_student = candidate.student and not (comparison and comparison.is_edit_of_rival)
    needs_no_proof = not is_student and (job.parent is None or is_sound(job.parent))
    names, least = candidate.model.class_names, job.config.require
    return comparison, judge(job.config, folder, lineage, names, comparison, needs_no_proof, least)


def _rival(job: Job, candidate: Candidate, lineage: Lineage) -> Rival | None:
    served = job.in_service()
    if served and job.parent and served.key == job.ancestry.key:
        return Rival.of_folder(job.parent.folder)
    if served and served.key != lineage.key:
        return Rival.of_version(served, candidate.model.space.preprocessing.pixel_range)
    if job.parent:
        return rival_of_child(job.parent)
    return Rival.of_first_model(candidate.parent) if candidate.parent else None


def _earlier_evidence(job: Job, outcome: Outcome, lineage: Lineage) -> EvidenceFile:
    """That of the same model, which an earlier run here made, or of the one that it edits."""
    file = EvidenceFile.read(lineage.key, job.folder.path, job.folder.for_failure().path)
    if job.parent and "changes" in lineage.last and not file.by_rival:
        edited = EvidenceFile.read(job.ancestry.key, job.parent.own_run)
        return edited.for_edit(lineage.key, lineage.last["changes"], bool(outcome.test))
    return file


def _save(folder: RunFolder, candidate: Candidate, lineage: Lineage, metrics: Metrics) -> None:
    parts = (
        candidate.parent.predictor if candidate.parent else None,
        candidate.extras,
        candidate.student,
    )
    folder.replace_model(lambda path: save_model(path, candidate.model, lineage, *parts), metrics)


def _admitted(job: Job, model: ModelFolder, judged: Judgement) -> Admission:
    if (served := job.in_service()) and served.key == model.lineage.key:
        # It went in before this run was killed, or this run made the same model again.
        return Admission(newest_exports(job.serving, model))
    return promote(job.serving, model, judged.grounds)


def _write_report(job: Job, folder: RunFolder, outcome: Outcome, metrics: Metrics) -> None:
    if not (outcome.subject and getattr(job.config, "report", False)):
        return
    step = next_step(closing_lines(job, Run(folder.path, metrics)))
    shown = metrics | {"losses": job.session.histories, "next": step}
    against = ModelFolder(folder.model).lineage.last.get("against")
    shown["is_distant"] = bool(outcome.candidate.parent and against != job.ancestry.key)
    title, explains = (
        f"{job.folder.name} ({metrics['method']})",
        getattr(job.config, "explain", False),
    )
    predictor = outcome.candidate.model.predictor
    write_text(folder.report, report(title, shown, outcome.subject, predictor, explains))


def _again(job: Job, metrics: Metrics) -> Metrics:
    """Takes a finished run to a serving folder that has not had it. So no rollback is undone."""
    if not job.config.export or "stopped_at" in metrics:
        return metrics
    opened = Opened(ModelFolder(job.folder.model))
    # The run may have been moved since, and its lineage keeps the first path.
    job.serving.require_own(opened.folder.lineage)
    if job.serving.has_had(opened.folder.lineage.key):
        return metrics
    judged = Case.of(job.config, opened, job.serving).judged()
    admission = promote(job.serving, opened.folder, judged.grounds)
    sheet = opened.service.get("comparison", {})
    lines = way_out(job.folder.path, job.serving, opened.folder, judged.decision, sheet)
    record_admission(opened, job.serving, admission, judged, lines)
    return read_record(job.folder.path / METRICS)


def closing_lines(job: Job, run: Run) -> list[str]:
    path, verdict, service = run.output_dir, run.metrics["verdict"], run.metrics.get("service", {})
    lines = [*student_lines(run.metrics), *point_lines(run.metrics.get("point"))]
    lines += [*claim_lines(service.get("claims", [])), f"Verdict  {run.verdict}"]
    held = " ".join(service.get("reasons", ()))
    reasons = (reason for reason in verdict["reasons"] if reason not in held)
    lines += [f"  {reason}" for reason in (*reasons, *verdict.get("notes", ()))]
    if path != job.folder.path:
        lines.append(f"Kept     the earlier model in {job.folder.path}, since this one failed")
    lines += [f"Model    {path / 'model'}", f"Metrics  {path / METRICS}"]
    if (path / REPORT).is_file():
        lines.append(f"Report   {path / REPORT}")
    if "stopped_at" in run.metrics:
        return [*lines, "Service  Nothing has changed. The model is that of the last good domain."]
    if run.held or service.get("status", NOT_EXPORTED) == NOT_EXPORTED:
        lines += [f"Held     {reason}" for reason in service.get("reasons", ())]
        usual = [f"Next     {promote_command(path, job.serving, job.ancestry)}"]
        return lines + service.get("way_out", usual)
    exports = (run.metrics.get("exports") or [{"": run.metrics.get("export")}])[-1]
    lines += [f"Export   {p}{f' ({role})' if role else ''}" for role, p in exports.items() if p]
    if (served := job.serving.in_service()) and served.key == service.get("key"):
        lines.append(
            f"Service  It is in service, as version {served.number} of {job.serving.path}."
        )
    return [*lines, f"Next     {drift_command(job.serving.path)}"]
