"""A fleet of sites, one after another, by the documented loop. Scores are of the model in service.

pip install scikit-image
python -m benchmarks.fleet --data_dir=data

The first site has labels. A random 30% of each site is its test, and the folder of the rest is
deleted once the site is in. True labels stand in for the person. A run that is held gets labels on
its comparison sheet, in order, until `promote` has decided. If it stays held, it is run once more,
and so learns those labels. Without labels, runs are --unattended.
"""

import contextlib
import dataclasses
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from sklearn.linear_model import RidgeClassifierCV
from sklearn.svm import SVC

import cidatf
from benchmarks import harness
from benchmarks.natural_runs import METERS
from benchmarks.person import Person
from cidatf.checks.scores import calibration_error
from cidatf.config.shared import ReadingConfig
from cidatf.data.domain import Domain
from cidatf.data.files import picture_of
from cidatf.data.readers import read

_SERVED, _QUIET = "savedmodels/first", {"quiet": True, "report": False}
_SAVED, _REVIEWED, _LABELS_A_CLASS, _BATCH = Path("saved.csv"), 20, 5, 100
NO_LABELS, REVIEW, NO_STORE, SHOTS = "no labels", "20 labels", "20 labels, no store", "5 a class"


@dataclasses.dataclass(frozen=True)
class Fleet:
    folder: str
    sites: Sequence[str]
    ways: Sequence[str]
    first_options: dict[str, Any] = dataclasses.field(default_factory=dict)


FLEETS = {
    "meters": Fleet("meters", METERS, (NO_LABELS, REVIEW, NO_STORE)),
    "meters, from iskra": Fleet("meters", METERS[4:] + METERS[:4], (NO_LABELS, REVIEW)),
    "meters, from iskra, by SigLIP": Fleet(
        "meters", METERS[4:] + METERS[:4], (REVIEW,), {"backbone": "siglip"}
    ),
    "meters, backwards": Fleet("meters", METERS[::-1], (NO_LABELS, REVIEW)),
    "PACS": Fleet("pacs", ("photo", "art_painting", "cartoon", "sketch"), (SHOTS,)),
    "blood": Fleet("bloodcells", ("jtsc", "cellavision", "bccd"), (SHOTS,)),
}


@dataclasses.dataclass
class Project:
    """One user's folder, which is the working directory, and the labels that they have typed."""

    pools: dict[str, Domain]
    tests: dict[str, Domain]
    seed: int
    truth: dict[str, tuple[Path, str]] = dataclasses.field(default_factory=dict)
    typed: dict[Any, str] = dataclasses.field(default_factory=dict)
    shots_typed: dict[Any, str] = dataclasses.field(default_factory=dict)
    at_the_gate: int = 0
    person: Person | None = None

    @classmethod
    def of(cls, fleet: Fleet, data_dir: Path, seed: int) -> "Project":
        def part(site: str, percent: str) -> Domain:
            place = f"{fleet.folder}/{site}@part={percent}"
            return read("images", place, labeled=True, data_dir=data_dir, seed=seed)

        pools, tests = ({s: part(s, p) for s in fleet.sites} for p in ("0:70", "70:100"))
        return cls(pools, tests, seed)

    def deliver(self, site: str, by_class: bool = False) -> Path:
        """Under names that tell no class."""
        folder, pool = Path("sites", site), self.pools[site]
        for row in np.random.default_rng(self.seed).permutation(len(pool)):
            file, label = pool.images[row], pool.required_labels()[row]
            copy = folder / (label if by_class else "") / f"{len(self.truth)}{file.suffix}"
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            self.truth[copy.name] = file, label
        return folder

    def fill(self, sheet: Path, count: int) -> int:
        """Saves a copy in which the first rows have labels, and returns how many those are."""
        assert self.person is not None
        given = self.person.fill(sheet, count, _SAVED)
        self.typed |= given
        return len(given)

    def shots(self, folder: Path) -> tuple[list[Path], list[str]]:
        files = sorted(folder.iterdir())
        labels = np.array([self.truth[file.name][1] for file in files])
        rows = np.concatenate([np.flatnonzero(labels == n)[:_LABELS_A_CLASS] for n in {*labels}])
        self.shots_typed |= dict(self.truth[files[row].name] for row in rows)
        self.typed |= self.shots_typed
        return [files[row] for row in rows], labels[rows].tolist()

    def take_in(self, site: str, way: str) -> tuple[bool, float]:
        """Returns whether it went into service, and the processor seconds of the upgrade."""
        folder, name = self.deliver(site), f"runs/{site}"
        store: dict[str, Any] = {"keep_examples": way != NO_STORE, "quiet": True}
        options: dict[str, Any] = {"seed": self.seed, "unattended": way == NO_LABELS, **_QUIET}
        if way == SHOTS:
            options["shots"] = self.shots(folder)
        elif way != NO_LABELS:
            sheet = cidatf.review(_SERVED, folder, f"{name}_sheet", budget=_REVIEWED, **store)
            self.fill(sheet, _REVIEWED)
            options["shots"] = _SAVED
        started = time.process_time()
        run = cidatf.upgrade(_SERVED, target=folder, output_dir=name, **options | store)
        seconds, labeled = time.process_time() - started, len(self.typed)
        is_in = not run.held or (way != NO_LABELS and self.promoted(run, store))
        if not is_in and len(self.typed) > labeled:
            options |= {"shots": _SAVED, "output_dir": f"{name} again"}
            run = cidatf.upgrade(_SERVED, target=folder, **options | store)
            is_in = not run.held or self.promoted(run, store)
        shutil.rmtree(folder)
        return is_in, seconds

    def promoted(self, run: cidatf.Run, options: dict[str, Any]) -> bool:
        """Whether labels on its sheet let a held run in."""
        count, needed = 0, max(each["labels_needed"] for each in run.metrics["service"]["claims"])
        while needed:
            given = self.fill(run.output_dir / "compare.csv", count + needed)
            if given == count:
                break
            self.at_the_gate += given - count
            if (result := cidatf.promote(run, _SAVED, **options)).in_service:
                return True
            count, needed = given, result.labels_needed
        return False

    def accuracies(self) -> list[float]:
        tests = self.tests.values()
        answers = cidatf.predict(_SERVED, [file for t in tests for file in t.images], quiet=True)
        parts = np.split(np.array(answers.labels), np.cumsum([*map(len, tests)])[:-1])
        return [float(np.mean(part == t.labels)) for part, t in zip(parts, tests, strict=True)]

    def drift(self) -> list[dict[str, Any]]:
        """The finding on 100 held-out images of each site, or on all that it has."""
        batches = [[*test.images[:_BATCH]] for test in self.tests.values()]
        found = cidatf.drift(_SERVED, batches, quiet=True)["batches"]
        return [{key: each[key] for key in ("needs_action", "domain", "alarms")} for each in found]

    def calibration(self) -> list[float]:
        """The error over all sites, and the widest gap of confidence and accuracy on one."""
        tests = self.tests.values()
        answers = [cidatf.predict(_SERVED, [*test.images], quiet=True) for test in tests]
        right = [np.array(a.labels) == t.labels for a, t in zip(answers, tests, strict=True)]
        sure = [each.confidences for each in answers]
        weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in right])
        gaps = (abs(s.mean() - r.mean()) for s, r in zip(sure, right, strict=True))
        pooled = calibration_error(np.concatenate(sure), np.concatenate(right), weights)
        return [float(pooled), float(max(gaps))]

    def plain_classifier(self, typed: dict[Any, str]) -> list[float]:
        """On the source and these labels: a ridge head on a backbone, or else HOG and an SVM."""
        from skimage.feature import hog

        from cidatf.features.preparation import Preparer

        space, source = cidatf.load(_SERVED).space, next(iter(self.pools.values()))

        def features(files: Sequence[Path]) -> np.ndarray:
            if not space.pretrained:
                greys = (picture_of(file).convert("L").resize((24, 32)) for file in files)
                return np.array([hog(np.asarray(g), 9, (4, 4), (2, 2)) for g in greys])
            listed = read("images", [*files], labeled=False)
            (prepared,) = Preparer(space, ReadingConfig(quiet=True))(listed)
            assert prepared is not None
            return prepared.images.astype(np.float32)

        inputs = features([*source.images, *typed])
        penalties = inputs.var(axis=0).sum() * np.logspace(-2, 1, 7)
        plain = RidgeClassifierCV(penalties) if space.pretrained else SVC(C=10)
        plain.fit(inputs, [*source.required_labels(), *typed.values()])
        return [float(plain.score(features([*t.images]), t.labels)) for t in self.tests.values()]


def _follow(records: harness.Records, task: str, way: str, seed: int, folder: Path) -> Any:
    fleet, first = FLEETS[task], records.folder.resolve() / f"first {task} {seed}"
    project = Project.of(fleet, records.data_dir, seed)
    first.mkdir(exist_ok=True)
    with filelock.FileLock(f"{first}.lock"), contextlib.chdir(first):
        if not Path(_SERVED).exists():
            source = project.deliver(fleet.sites[0], by_class=True)
            cidatf.train(
                source, "runs/first", seed=seed, force=True, **_QUIET | fleet.first_options
            )
            shutil.rmtree(source)
    shutil.rmtree(folder, ignore_errors=True)
    project.truth.clear()
    with contextlib.chdir(shutil.copytree(first, folder)):
        project.person = Person(cidatf.load(_SERVED).space.preprocessing)
        for pool in project.pools.values():
            project.person.meet(pool)
        scores, runs = [project.accuracies()], []
        watched, first_calibration = [], project.calibration()
        for site in fleet.sites[1:]:
            watched += [project.drift()] if way == REVIEW else []
            runs.append(project.take_in(site, way))
            scores.append(project.accuracies())
        found: dict[str, Any] = {"plain": project.plain_classifier(project.typed)}
        found |= {"drift": watched, "calibration": [*first_calibration, *project.calibration()]}
        if way == SHOTS:
            found["on_shots"] = project.plain_classifier(project.shots_typed)
    return found | {"scores": scores, "runs": runs, "at_the_gate": project.at_the_gate}


def _worst_loss(scores: Sequence[Sequence[float]]) -> float:
    """Of any site from its own best, at any time after it came in."""
    columns = (np.array(scores)[site:, site] for site in range(len(scores)))
    return max(float(np.max(np.maximum.accumulate(each) - each)) for each in columns)


def _drift_cells(fleet: Fleet, runs: Sequence[Any]) -> list[str]:
    """Before each upgrade. A new site is harmful if it reads 10 points below the learnt ones."""
    known, harmful = [], []
    for run in runs:
        for step, (found, scores) in enumerate(zip(run["drift"], run["scores"], strict=False)):
            is_learnt = np.zeros(len(found), bool)
            is_learnt[: step + 1] = [True, *(is_in for is_in, _ in run["runs"][:step])]
            usual = np.mean(scores, where=is_learnt)
            for site, each, score, was in zip(fleet.sites, found, scores, is_learnt, strict=True):
                known += [(each["needs_action"], each["domain"] == site)] if was else []
                if not was and score <= usual - 0.1:
                    harmful.append((each["needs_action"], "unlike_exams" in each["alarms"]))
    columns = (*np.reshape(harmful, (-1, 2)).T, *np.transpose(known))
    return [f"{column.sum():.0f} of {len(column)}" for column in columns]


def main() -> None:
    options = harness.arguments(__doc__, FLEETS, range(513, 516))
    records, by_site = harness.Records(options, "fleet"), list[tuple[str, np.ndarray]]()
    drift_rows, calibration_rows = [], []
    titles = "no adaptation", "plain classifier", "cidatf", "worst loss"
    harness.print_header("fleet", "each site has", *titles, "held", "labels at the gate", "seconds")
    for task in options.tasks:
        for way in FLEETS[task].ways:
            runs = records.of_seeds(f"{task} {way}", options.seeds, _follow, task, way)
            ends = np.array([[r["scores"][0], r["plain"], r["scores"][-1]] for r in runs])
            cells = [*ends.mean(axis=2).T, [_worst_loss(run["scores"]) for run in runs]]
            labels = np.mean([run["at_the_gate"] / len(run["runs"]) for run in runs])
            seconds = np.mean([seconds for run in runs for _, seconds in run["runs"]])
            entered = [is_in for run in runs for is_in, _ in run["runs"]]
            costs = f"{entered.count(False)} of {len(entered)}", f"{labels:.1f}", f"{seconds:.0f}"
            harness.print_row(task, way, *map(harness.spread, cells), *costs)
            errors = np.transpose([run["calibration"] for run in runs])
            calibration_rows.append([task, way, *map(harness.spread, errors)])
            if way == REVIEW:
                drift_rows.append([task, *_drift_cells(FLEETS[task], runs)])
            if way == SHOTS:
                ends = np.insert(ends, 1, [run["on_shots"] for run in runs], axis=1)
                by_site += zip(FLEETS[task].sites, ends.T, strict=True)
    print()
    harness.print_header("domain", titles[0], "ridge, 5 a class", "ridge, all labels", titles[2])
    for site, rows in by_site:
        harness.print_row(site, *map(harness.spread, rows))
    drift = "harmful sites found", "by the exams alone", "false alarms", "known sites named"
    confidence = [f"{at}: {what}" for at in ("first", "last") for what in ("ECE", "widest gap")]
    for header, table in ((drift, drift_rows), (["each site has", *confidence], calibration_rows)):
        print()
        harness.print_header("fleet", *header)
        for row in table:
            harness.print_row(*row)


if __name__ == "__main__":
    main()
