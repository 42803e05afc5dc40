"""Models from good parts alone, beside anomalib's PatchCore and PaDiM. AUROC, on the same splits.

PEER_PYTHON=peers/bin/python python -m benchmarks.good_parts --data_dir=data
"""

import functools
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

import cidatf
from benchmarks import harness
from cidatf.data.domain import Domain
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

TASKS = {
    "solar, mono": "solarcells/mono",
    "solar, poly": "solarcells/poly",
    "steel, neu": "steel/neu",
    "steel, xsdd": "steel/xsdd",
}
_TRAINED_SHARE, _OTHERS_A_CLASS = 0.7, 15


class Split(NamedTuple):
    good: str
    train: Domain
    test: Domain

    def auroc(self, scores: Any) -> float:
        return roc_auc_score(self.test.labels != self.good, scores)


def splits_of(place: str, data_dir: Path, seed: int) -> list[Split]:
    """Working cells against all defective ones, or each class of steel against some of the rest."""
    domain = read("images", place, labeled=True, data_dir=data_dir)
    domain = domain.take(np.random.default_rng(seed).permutation(len(domain)))
    rows = {name: np.flatnonzero(domain.labels == name) for name in domain.class_names()}
    rivals = {
        good: [own[:_OTHERS_A_CLASS] for name, own in rows.items() if name != good] for good in rows
    }
    splits = []
    for good, others in ({"functional": [rows["defective"]]} if "mild" in rows else rivals).items():
        trained, tested = np.split(rows[good], [int(_TRAINED_SHARE * len(rows[good]))])
        test = domain.take(np.concatenate([tested, *others]))
        splits.append(Split(good, domain.take(trained), test))
    return splits


def _by_cidatf(
    records: harness.Records, splits: list[Split], seed: int, folder: Path
) -> dict[str, float]:
    found = []
    for split in splits:
        source = [*split.train.images], split.train.labels
        run = cidatf.train(source, folder / split.good, seed=seed, **records.options)
        answers = cidatf.predict(run, [*split.test.images], quiet=True, force=True)
        is_good, is_stopped = split.test.labels == split.good, answers.is_unknown
        shares = is_stopped[is_good].mean(), is_stopped[~is_good].mean()
        found.append([split.auroc(answers.unknown), *shares])
    names = "cidatf", "its false rejects", "its defects caught"
    return dict(zip(names, np.mean(found, axis=0).tolist(), strict=True))


def by_peers(seeds: Sequence[list[Split]], folder: Path) -> list[dict[str, float]]:
    splits = [split for of_seed in seeds for split in of_seed]
    job = [{"train": each.train.ids.tolist(), "test": each.test.ids.tolist()} for each in splits]
    folder.mkdir(exist_ok=True)
    (file := folder / "splits.json").write_text(json.dumps(job))
    said = subprocess.check_output([*harness.peer("anomaly_peers"), file]).splitlines()[-1]
    aurocs = {
        name: np.reshape([*map(Split.auroc, splits, scores)], (len(seeds), -1)).mean(axis=1)
        for name, scores in json.loads(said).items()
    }
    return [{name: float(each[n]) for name, each in aurocs.items()} for n in range(len(seeds))]


def main() -> None:
    options = harness.arguments(__doc__, TASKS, [601, 602])
    start_tensorflow()
    records, columns = harness.Records(options, "good_parts"), []
    for task in options.tasks:
        seeds = {seed: splits_of(TASKS[task], records.data_dir, seed) for seed in options.seeds}
        peers = records.measured(
            f"{task} peers {options.seeds}", functools.partial(by_peers, [*seeds.values()])
        )
        own = [
            records.measured(f"{task} {seed}", functools.partial(_by_cidatf, records, splits, seed))
            for seed, splits in seeds.items()
        ]
        columns.append([theirs | ours for theirs, ours in zip(peers, own, strict=True)])
    harness.print_header("", *options.tasks)
    for row in columns[0][0]:
        harness.print_row(row, *(harness.spread([run[row] for run in runs]) for runs in columns))


if __name__ == "__main__":
    main()
