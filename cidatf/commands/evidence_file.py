"""A run's evidence.json: what is known of its model against each rival. It holds no image."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.checks.answers import Answers
from cidatf.model.manifest import EVIDENCE
from cidatf.storage.atomic import read_record, write_text


@dataclasses.dataclass
class Evidence:
    """Of one pair of models. It only adds up.

    Attributes:
        seen: The marks of all images that were offered, with those that got no row.
        sheets: For each sheet's id, its rows in order: a mark, and what it was drawn as.
    """

    answers: Answers = dataclasses.field(default_factory=Answers.of)
    seen: set[str] = dataclasses.field(default_factory=set)
    sheets: dict[str, list[list[str]]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class EvidenceFile:
    """Of the model with this `key`.

    Attributes:
        rollbacks, spent: How often it was withdrawn, and the images that had labels by then.
    """

    key: str
    by_rival: dict[str, Evidence] = dataclasses.field(default_factory=dict)
    rollbacks: int = 0
    spent: set[str] = dataclasses.field(default_factory=set)

    @classmethod
    def read(cls, key: str, *runs: Path | None) -> "EvidenceFile":
        """From the first of these runs that has one of this model."""
        records = (read_record(run / EVIDENCE) for run in runs if run)
        if not (stored := next((each for each in records if each.get("key") == key), None)):
            return cls(key)
        by_rival = {
            rival: Evidence(Answers.of(**each["answers"]), {*each["seen"]}, each["sheets"])
            for rival, each in stored["by_rival"].items()
        }
        return cls(key, by_rival, stored["rollbacks"], {*stored["spent"]})

    def write(self, run: Path) -> None:
        write_text(run / EVIDENCE, json.dumps(self, default=_plain))

    def against(self, rival: str) -> Evidence:
        return self.by_rival.setdefault(rival, Evidence())

    def spend_labels(self, rollbacks: int) -> None:
        """Whatever spoke for the model before a rollback cannot undo it."""
        if rollbacks > self.rollbacks:
            for each in self.by_rival.values():
                self.spent |= {*each.answers.marks[each.answers.is_labeled]}
        self.rollbacks = rollbacks

    def for_edit(
        self, key: str, changes: Mapping[str, str | None], has_new_point: bool
    ) -> "EvidenceFile":
        """An edit answers as the model that it edits, under other names."""
        edited = dataclasses.replace(self, key=key, by_rival={})
        for rival, each in self.by_rival.items():
            answers = each.answers.renamed(changes)
            if has_new_point:
                # Their decisions were those of another threshold, and so judge nothing.
                answers = dataclasses.replace(answers, sets_point=np.ones(len(answers), bool))
            edited.by_rival[rival] = Evidence(answers, each.seen)
        return edited


def _plain(value: Any) -> Any:
    if isinstance(value, Answers):
        return value.columns()
    return sorted(value) if isinstance(value, set) else vars(value)
