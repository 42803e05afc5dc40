"""The editing job: renames, merges and retires classes, with no data and no training."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from cidatf import recipes
from cidatf.checks.verdict import worst
from cidatf.commands.job import Job, closing_lines
from cidatf.config import EditConfig
from cidatf.data.names import JUNK, check_spellings, class_name
from cidatf.errors import InputError, some
from cidatf.learn.f2l import storage as sequence_state
from cidatf.model.folder import ModelFolder
from cidatf.model.reading import require_classes
from cidatf.results import Run


def run_edit(config: EditConfig) -> Run:
    folder = ModelFolder(config.model)
    folder.require_sound(config.force)
    changes = _changes(config, folder.architecture.class_names)
    job = Job(config, "edit", recipes.tuned(folder.architecture.space.pretrained), folder, [])
    run = job.run(lambda: _edit(job, folder, changes))
    lines = [*_in_words(folder.architecture.class_names, changes), "", *closing_lines(run)]
    exports = run.metrics.get("exports", [{"": run.metrics.get("export")}])[-1]
    job.say("\n".join([*lines, *(f"Export   {path}" for path in exports.values() if path)]))
    return run


def _changes(config: EditConfig, known: Sequence[str]) -> dict[str, str | None]:
    renamed = dict(_pair(text, known) for text in config.rename)
    retired = [class_name(name) for name in config.retire]
    require_classes("rename", [*renamed], [*known], "the model")
    require_classes("retire", retired, [*known], "the model")
    if len(renamed) < len(set(config.rename)):
        raise InputError("--rename gives one class several names")
    if both := [name for name in retired if name in renamed]:
        raise InputError(f"{some(both)} cannot be in both --rename and --retire")
    changes = {**renamed, **dict.fromkeys(retired)}
    left = [*filter(None, dict.fromkeys(changes.get(name, name) for name in known))]
    if len(left) < 2:
        raise InputError(f"a model needs two classes or more, and this would leave {len(left)}")
    try:
        check_spellings(left)
    except InputError as error:
        cause = str(error).partition(": if")[0]
        raise InputError(f"--rename: {cause}; to merge them, spell them alike") from error
    return changes


def _pair(text: str, known: Sequence[str]) -> tuple[str, str]:
    """Names may hold a = themselves."""
    cuts = [(text[:n], text[n + 1 :]) for n, letter in enumerate(text) if letter == "="]
    pairs = [(class_name(old), class_name(new)) for old, new in cuts]
    old, new = next((pair for pair in pairs if pair[0] in known), pairs[0] if pairs else ("", ""))
    if not old or new in ("", JUNK):
        raise InputError(f"--rename takes a list of OLD=NEW pairs, and got {text!r}")
    return old, new


def _edit(job: Job, folder: ModelFolder, changes: dict[str, str | None]) -> dict[str, Any]:
    last = folder.lineage.runs[-1]
    if last["verdict"] != "ok":
        reason = f"The model that it edits was {last['verdict']!r}, and editing mends nothing."
        job.verdict = worst(job.verdict | {"level": last["verdict"], "reasons": [reason]})
    facts: dict[str, Any] = {name: last[name] for name in ("settings", "domains") if name in last}
    facts |= job.standing
    job.facts["changes"] = changes
    facts["passed"] = last.get("passed", facts["passed"])
    if not sequence_state.is_sequence(folder):
        model = folder.model().regrouped(changes)
        job.announce(model.class_names, on_purpose=changes)
        results: dict[str, Any] = {"export": job.export(job.save(model, None, facts))}
    else:
        state = sequence_state.load_state(folder)
        _, columns = state.model.regrouping(changes)
        labels = columns[state.source_labels]
        state = dataclasses.replace(
            state,
            model=(model := state.model.regrouped(changes)),
            specialist=state.specialist.regrouped(changes),
            memory=state.memory.regrouped(columns),
            source_features=state.source_features[labels >= 0],
            source_labels=labels[labels >= 0],
        )
        job.announce(model.class_names, on_purpose=changes)
        job.save(model, None, facts, sequence_state.extras_of(state))
        paths = {r: job.export(m, r) for r, m in sequence_state.models_of(state).items()}
        results = {"exports": [{role: path for role, path in paths.items() if path}]}
    return {"method": "edit", "classes": list(model.class_names), "changes": changes, **results}


def _in_words(known: Sequence[str], changes: dict[str, str | None]) -> list[str]:
    groups: dict[str | None, list[str]] = {}
    for name in known:
        groups.setdefault(changes.get(name, name), []).append(name)
    lines = [f"Retired  {some(groups.pop(None), 100)}"] if None in groups else []
    for new, old in groups.items():
        if old != [new]:
            lines.append(f"{'Merged ' if len(old) > 1 else 'Renamed'}  {some(old, 100)} to {new!r}")
    return lines
