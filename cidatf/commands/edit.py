"""`edit`: renames, merges and retires classes."""

import dataclasses
from collections.abc import Sequence

from cidatf import recipes
from cidatf.checks.verdict import stated
from cidatf.commands.job import Job
from cidatf.commands.opening import Opened, open_model
from cidatf.commands.sampling import images_of_sheet
from cidatf.commands.shipping import Outcome, closing_lines, ship
from cidatf.config.learning import EditConfig
from cidatf.errors import some
from cidatf.learn.edit import edited, read_changes
from cidatf.results import Run


def run_edit(config: EditConfig) -> Run:
    parent = open_model(config.model).as_parent(config.force)
    architecture = parent.folder.architecture
    changes = read_changes(config, architecture.class_names)
    job = Job.of(config, "edit", recipes.tuned(architecture.space.pretrained), parent, [])
    run = ship(job, lambda: _edit(job, parent, changes))
    job.say(
        "\n".join([*_in_words(architecture.class_names, changes), "", *closing_lines(job, run)])
    )
    return run


def _edit(job: Job, parent: Opened, changes: dict[str, str | None]) -> Outcome:
    """Editing mends nothing, so it stands as the model that it edits does."""
    candidate, lineage = edited(parent.folder, changes), parent.folder.lineage
    metrics = {"method": "edit", "classes": list(candidate.model.class_names), "changes": changes}
    if (served := job.in_service()) and served.key == lineage.key:
        return Outcome(candidate, stated("ok"), metrics, served.key)
    level = lineage.last["verdict"]
    parts = {n: v for n, v in lineage.last.items() if n in ("teacher", "student")}
    candidate = dataclasses.replace(candidate, facts={**candidate.facts, **parts})
    reasons = [f"The model that it edits was {level!r}, and editing mends nothing."] * (
        level != "ok"
    )
    verdict = stated(level, *reasons) | {n: lineage.last.get(n, []) for n in ("forgets", "notes")}
    images = images_of_sheet(parent.folder) if served and job.config.export else None
    return Outcome(candidate, verdict, metrics, lineage.last["against"], images=images)


def _in_words(known: Sequence[str], changes: dict[str, str | None]) -> list[str]:
    groups: dict[str | None, list[str]] = {}
    for name in known:
        groups.setdefault(changes.get(name, name), []).append(name)
    lines = [f"Retired  {some(groups.pop(None), 100)}"] if None in groups else []
    for new, old in groups.items():
        if old != [new]:
            lines.append(f"{'Merged ' if len(old) > 1 else 'Renamed'}  {some(old, 100)} to {new!r}")
    return lines
