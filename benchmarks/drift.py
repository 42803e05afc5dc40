"""How often `drift` raises a false alarm, and how often it finds a batch that hurts the model.

python -m benchmarks.drift --data_dir=data

A model learns most classes of half of a domain. Its batches of 100 come from the other half, from
other domains, and from mixtures with those or with the classes that it lacks.
"""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import cidatf
from benchmarks import harness
from benchmarks.natural_runs import DATA_SETS, first_part
from cidatf.config.shared import ExamplesConfig, ReadingConfig
from cidatf.data.domain import Domain
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

_BATCH, _BATCHES, _HARM, _KNOWN_SHARE = 100, 10, 0.1, 0.7
_EXAMS, _PROFILES = "the exams alone", "the profiles alone"
_KINDS = ("fresh", "other domain", "half from another", "a quarter new")


def _batches(
    fresh: Domain, others: list[Domain], known: list[str], rng: np.random.Generator
) -> Iterator[tuple[str, Domain]]:
    def drawn(domain: Domain, count: int) -> Domain:
        return domain.take(rng.permutation(len(domain))[:count])

    def mixed(second: Domain, share: float) -> Domain:
        size = min(_BATCH, len(usual))
        parts = drawn(usual, size - int(share * size)), drawn(second, int(share * size))
        columns = zip(*((part.images, part.ids, part.labels) for part in parts), strict=True)
        images, ids, labels = map(np.concatenate, columns)
        return Domain("", images, ids, labels)

    usual, new = fresh.only(known), fresh.take(fresh.positions(known) < 0)
    for number in range(_BATCHES):
        other = others[number % len(others)].only(known)
        batches = drawn(usual, _BATCH), drawn(other, _BATCH), mixed(other, 0.5), mixed(new, 0.25)
        yield from zip(_KINDS, batches, strict=True)


def _measure(
    records: harness.Records, data_set: str, seed: int, folder: Path
) -> list[list[object]]:
    """For each batch: its kind, whether accuracy fell by ten points, and what raised an alarm."""
    from cidatf.checks.drift import UNLIKE_EXAMS, Batch, alarms_of, examine
    from cidatf.commands.drift import stored_exams
    from cidatf.commands.keeper import Keeper
    from cidatf.commands.opening import open_model
    from cidatf.features.preparation import Preparer

    rng, places = np.random.default_rng(seed), DATA_SETS[data_set]
    home, *others = (
        read("images", place, labeled=True, data_dir=records.data_dir)
        for place in np.roll(places, seed).tolist()
    )
    home = home.take(rng.permutation(len(home)))
    is_first = first_part(home.ids, data_set, 0.5)
    first, fresh = home.take(is_first), home.take(~is_first)
    names = rng.permutation(first.class_names()).tolist()
    first = first.only(names[: round(_KNOWN_SHARE * len(names))])
    source = list(first.images), first.labels
    folder.mkdir(exist_ok=True)
    with contextlib.chdir(folder):
        run = cidatf.train(source, "run", seed=seed, **records.options | {"keep_examples": True})
        model = (opened := open_model(run)).folder.model()
        exams = stored_exams(Keeper.of_model(ExamplesConfig(quiet=True), opened), model)
    prepare = Preparer(model.space, ReadingConfig(quiet=True))
    known = list(model.class_names)
    fresh, *others = filter(None, prepare(fresh, *others))

    def accuracy(domain: Domain) -> float:
        return float(np.mean(model.classifier.labels(domain.images) == domain.positions(known)))

    usual, rows = accuracy(fresh.only(known)), []
    for kind, batch in _batches(fresh, others, known, rng):
        alarms = alarms_of(examine(Batch.of(model, batch.images, exams))[1])
        by = {_EXAMS if check is UNLIKE_EXAMS else _PROFILES for check in alarms}
        rows.append([kind, accuracy(batch) <= usual - _HARM, [*by]])
    return rows


def main() -> None:
    options = harness.arguments(__doc__, DATA_SETS, range(504, 507))
    start_tensorflow()
    records, found = harness.Records(options, "drift"), {}
    for name in options.tasks:
        work = (functools.partial(_measure, records, name, seed) for seed in options.seeds)
        runs = map(records.measured, (f"{name}_{seed}" for seed in options.seeds), work)
        found[name] = [row for run in runs for row in run]
    found["all"] = [row for rows in found.values() for row in rows]
    for name in (_EXAMS, _PROFILES):
        found[f"all, by {name}"] = [(kind, hurts, name in by) for kind, hurts, by in found["all"]]
    harness.print_header("data", "false alarms", *(f"found: {k}" for k in (*_KINDS[1:], "all")))
    for name, rows in found.items():
        alarms = [[bool(cause) for kind, _, cause in rows if kind == "fresh"]]
        for kinds in (*([kind] for kind in _KINDS[1:]), _KINDS[1:]):
            alarms.append([bool(cause) for kind, hurts, cause in rows if hurts and kind in kinds])
        harness.print_row(name, *(f"{sum(each)} of {len(each)}" for each in alarms))


if __name__ == "__main__":
    main()
