"""Derives where a candidate stands from all that is known. Every way into service asks here."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from cidatf.checks.answers import Answers
from cidatf.checks.claims import EARLIER, Claim
from cidatf.checks.decision import Decision, Waiver, by_default, into_empty_folder, unattended
from cidatf.checks.tally import REFUTED, Tally
from cidatf.checks.verdict import Verdict, advice_of, obstacle_text, verdict_of
from cidatf.commands.comparison import Comparison
from cidatf.commands.evidence_file import EvidenceFile
from cidatf.commands.keeper import Keeper
from cidatf.commands.opening import Opened
from cidatf.commands.rivals import Rival, Side, earlier_rival, is_sound
from cidatf.config.shared import ExamplesConfig, ShippingConfig
from cidatf.errors import some, warn
from cidatf.model.lineage import Lineage, key_of
from cidatf.service.folder import ServingFolder
from cidatf.service.gate import Grounds
from cidatf.service.requirements import unmet


@dataclasses.dataclass(frozen=True)
class Judgement:
    """`enters_empty_folder` tells whether it would, whatever is in service here."""

    grounds: Grounds
    verdict: Verdict
    decision: Decision
    answers: Answers
    enters_empty_folder: bool


def judge(
    config: ShippingConfig,
    folder: ServingFolder,
    lineage: Lineage,
    class_names: Sequence[str],
    comparison: Comparison | None,
    needs_no_proof: bool,
    least: str | None,
) -> Judgement:
    """A model that `needs_no_proof` enters an empty folder with the `least` verdict or a better.

    That is None for a model that has been in service, on which no verdict weighs any more.
    """
    advised, answers, decision, notes = advice_of(lineage.last), Answers.of(), Decision(), []
    if comparison:
        answers = comparison.answers()
        decision = comparison.decision(answers, has_collapsed=advised["level"] == "failed")
        notes = comparison.notes(answers)
    verdict, served = verdict_of(advised, decision, answers, notes), folder.in_service()
    # The checks without labels speak only of a step from its parent, and of no student's margin.
    is_step = (
        comparison and not comparison.margin and comparison.rival.key == key_of(lineage.runs[:-1])
    )
    waives: Waiver = by_default
    if needs_no_proof and not served:
        waives = into_empty_folder
    elif config.unattended and verdict["level"] == "ok" and is_step:
        waives = unattended
    objections = unmet(folder, lineage, class_names)
    if comparison:
        objections += _found_by_release(lineage.last, comparison, answers)
        objections += _reasons(decision.obstacles(waives), comparison.keeper)
    elif served or not needs_no_proof:
        objections.append("It was held, and there is no earlier model to compare it with.")
    is_good_enough = least is None or verdict["level"] in ("ok", least)
    if not served and least and "source" in verdict["alarms"] and is_good_enough:
        objections.append("It could not learn its source well.")
    elif not served and not is_good_enough and decision.status != REFUTED:
        objections.append(f"Its verdict is {verdict['level']!r}, and it takes {least!r} to go in.")
    if served and served.key == lineage.key:
        objections = []
    evidence: dict[str, Any] = {"verdict": verdict["level"]}
    if (labeled := answers.take(answers.is_new & answers.is_labeled)) and comparison:
        ours, theirs = labeled.after == labeled.labels, labeled.before == labeled.labels
        wins, losses = int(sum(ours & ~theirs)), int(sum(theirs & ~ours))
        evidence["labels"] = {"labeled": len(labeled), "wins": wins, "losses": losses}
    if waives is unattended and decision.obstacles() and not objections:
        evidence["unattended"] = True
    grounds = Grounds(served.key if served else None, objections, evidence, config.force)
    return Judgement(grounds, verdict, decision, answers, needs_no_proof and is_good_enough)


def _found_by_release(step: dict[str, Any], comparison: Comparison, answers: Answers) -> list[str]:
    """A run of format 3 or before kept its findings, but not the labels that they rest on."""
    if "advice" in step or step.get("against") not in (None, comparison.rival.key):
        return []
    found = []
    if step["verdict"] == "failed" and not (answers.is_given & answers.is_new).any():
        found.append("It failed in an earlier release. Give labeled folders as --labels.")
    if step.get("forgets") and not (answers.is_given & ~answers.is_new).any():
        found.append(f"{step['forgets'][0]} Give labeled images of those as --source_test.")
    return found


def _reasons(obstacles: Sequence[tuple[Claim, Tally]], keeper: Keeper) -> list[str]:
    reasons = [
        f"{obstacle_text(claim, found)}{_remedy(claim, found)}"
        for claim, found in obstacles
        if not found.labels_needed
    ]
    if count := len(obstacles) - len(reasons):
        claims = "One claim is" if count == 1 else f"{count} claims are"
        reasons.append(
            f"{claims} open: the two models differ, and labels must tell which is right."
        )
    earlier = [claim.domain for claim, _ in obstacles if claim.subject == EARLIER]
    if stored := [name for name in keeper.stored_domains() if name in earlier]:
        reasons.append(
            f"If {some(stored)} is gone for good, retire it by `cidatf edit --retire_domain`, "
            "and run `cidatf promote` again."
        )
    return reasons


def _remedy(claim: Claim, found: Tally) -> str:
    if found.status == REFUTED:
        return ""
    if claim.subject == EARLIER:
        return " Give labeled images as --source_test."
    named = f", with --domain={claim.domain!r}" if claim.domain else ""
    return f" Give more images, as --images or --labels{named}."


@dataclasses.dataclass(frozen=True)
class Case:
    """A finished run's model, at the gate of one serving folder."""

    config: ShippingConfig
    opened: Opened
    folder: ServingFolder
    comparison: Comparison | None

    @classmethod
    def of(
        cls, config: ShippingConfig, opened: Opened, folder: ServingFolder, has_more: bool = False
    ) -> "Case":
        """`has_more` if images or labels are about to be added."""
        case = cls.as_stored(config, opened, folder, has_more)
        if comparison := case.comparison:
            if not comparison.is_edit_of_rival:
                comparison.add_stored()
                comparison.add_stand_ins()
            comparison.spend_labels(opened.home)
        return case

    @classmethod
    def as_stored(
        cls, config: ShippingConfig, opened: Opened, folder: ServingFolder, has_more: bool
    ) -> "Case":
        """With the evidence that its run holds. No model is asked."""
        model, served, rival = opened.folder, folder.in_service(), None
        if served and served.key != model.lineage.key:
            rival = Rival.of_version(served, model.pixel_range)
        elif not served and (has_more or not is_sound(opened)):
            rival = earlier_rival(opened)
        if rival is None:
            return cls(config, opened, folder, None)
        reading = config if isinstance(config, ExamplesConfig) else ExamplesConfig(quiet=True)
        keeper = dataclasses.replace(Keeper.of_model(reading, opened), serving=folder)
        candidate = functools.cache(lambda: Side.of(model.served_model()))
        file = EvidenceFile.read(model.lineage.key, opened.own_run)
        comparison = Comparison(keeper, model.class_names, candidate, rival, file)
        return cls(config, opened, folder, comparison)

    def judged(self) -> Judgement:
        model, is_free = self.opened.folder, is_sound(self.opened)
        names = model.class_names
        least = None if self.opened.is_cleared else getattr(self.config, "require", "doubtful")
        return judge(
            self.config, self.folder, model.lineage, names, self.comparison, is_free, least
        )

    def keep_evidence(self) -> None:
        if self.comparison and (run := self.opened.own_run):
            try:
                self.comparison.file.write(run)
            except OSError as error:
                warn(f"these labels will not count the next time: {error}")
