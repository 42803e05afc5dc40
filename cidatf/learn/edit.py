"""A candidate with its classes renamed, merged or retired. It needs no data and no training."""

import dataclasses
from collections.abc import Sequence

from cidatf.config.learning import EditConfig
from cidatf.data.names import JUNK, check_spellings, class_name
from cidatf.errors import InputError, some
from cidatf.learn.candidate import Candidate
from cidatf.learn.f2l import storage
from cidatf.model.architecture import Architecture
from cidatf.model.folder import ModelFolder
from cidatf.model.lineage import in_order
from cidatf.model.reading import require_classes


def edited(folder: ModelFolder, changes: dict[str, str | None]) -> Candidate:
    last = folder.lineage.last
    facts = {"changes": changes, "settings": last.get("settings", {})}
    order = in_order(folder.lineage.order, folder.class_names)
    # A class that another is merged into keeps its own place.
    kept = {name for name in order if name not in changes}
    moved = {old: None if new in kept else new for old, new in changes.items()}
    facts["order"] = [name and moved.get(name, name) for name in order]
    student = folder.served_model().regrouped(changes) if folder.is_distilled else None
    if not storage.is_sequence(folder):
        return Candidate(folder.model().regrouped(changes), facts=facts, student=student)
    state = storage.load_state(folder)
    _, columns = state.model.regrouping(changes)
    labels = columns[state.source_labels]
    state = dataclasses.replace(
        state,
        model=state.model.regrouped(changes),
        specialist=state.specialist.regrouped(changes),
        memory=state.memory.regrouped(columns),
        source_features=state.source_features[labels >= 0],
        source_labels=labels[labels >= 0],
    )
    facts["domains"] = last["domains"]
    return Candidate(state.model, None, facts, storage.extras_of(state), student)


def read_changes(config: EditConfig, architecture: Architecture) -> dict[str, str | None]:
    known = architecture.class_names
    renamed = dict(_pair(text, known) for text in config.rename)
    retired = [class_name(name) for name in config.retire]
    require_classes("rename", [*renamed], [*known], "the model")
    require_classes("retire", retired, [*known], "the model")
    if len(renamed) < len(set(config.rename)):
        raise InputError("--rename gives one class several names")
    if both := [name for name in retired if name in renamed]:
        raise InputError(f"{some(both)} cannot be in both --rename and --retire")
    if architecture.knows_good_parts and known[0] in retired:
        raise InputError(f"--retire: the model measures every image against {known[0]!r}")
    changes = {**renamed, **dict.fromkeys(retired)}
    left = [*filter(None, dict.fromkeys(changes.get(name, name) for name in known))]
    if len(left) < min(2, len(known)):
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
