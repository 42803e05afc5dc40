"""The benchmark job: run what has not finished, then tabulate and plot all that has."""

import functools
import shutil
from pathlib import Path
from typing import Any

import filelock

from cidatf.checks.sequence import summarise
from cidatf.config.learning import CidaConfig, FollowConfig, RunConfig
from cidatf.errors import InputError, TrainingError, warn
from cidatf.model.lineage import short_hash
from cidatf.research.benchmarking import tables
from cidatf.research.benchmarking.plan import Cell, Plan
from cidatf.research.benchmarking.plots import figures
from cidatf.research.benchmarking.tables import Entry, Results
from cidatf.research.methods import run_follow_method, run_upgrade_method
from cidatf.research.plotting import can_plot
from cidatf.storage.atomic import file_digest, read_record, replacing, write_json, write_text
from cidatf.storage.locks import FileLock

_PACKAGE = Path(__file__).parents[2]


def run_benchmark(plan: Plan) -> list[dict[str, Any]]:
    config = plan.config

    def say(message: str) -> None:
        if not config.quiet:
            print(message, flush=True)

    if plan.lacking:
        warn(plan.what_is_lacking())
    chosen = [cell for cell in plan.cells if plan.is_chosen(cell)]
    if config.overwrite:
        _forget(chosen)
    finished = [_record(cell) for cell in chosen if _record(cell)]
    say(f"{len(finished)} of {len(chosen)} runs have finished before.")
    code = _code_digest()
    if stale := sum(record.get("code") != code for record in finished):
        warn(f"{stale} runs were made by other code of cidatf; --overwrite makes them anew")
    # Another process may share the work. What that one holds is awaited in a second pass.
    for wait in (False, True):
        for index, cell in enumerate(chosen, start=1):
            if _complete(cell, wait):
                outcome = tables.in_brief(entry := _entry(cell), config.scores)
                say(
                    f"{index}/{len(chosen)} {cell.task}, {entry.label}, seed {cell.seed}: {outcome}"
                )
    entries = [_entry(cell) for cell in plan.cells if _record(cell)]
    results = Results([*config.tasks], [*config.methods], config.scores, entries, plan.published)
    table = tables.markdown(results, list(plan.lacking))
    written = _write(plan, results, table)
    say("\n".join(["", table, *map(str, written)]))
    return tables.rows(results)


@functools.cache
def _code_digest() -> str:
    return short_hash([file_digest(file) for file in sorted(_PACKAGE.rglob("*.py"))])


def _forget(cells: list[Cell]) -> None:
    for cell in cells:
        cell.record.unlink(missing_ok=True)
        shutil.rmtree(cell.record.with_suffix(""), ignore_errors=True)
        if cell.source:
            shutil.rmtree(cell.source.output_dir, ignore_errors=True)


def _record(cell: Cell) -> dict[str, Any]:
    """Empty for a cell that has yet to run."""
    return read_record(cell.record)


def _complete(cell: Cell, wait: bool) -> bool:
    """Returns whether this process ran the cell."""
    cell.record.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(cell.record.with_suffix(".lock")).acquire(blocking=wait)
    except filelock.Timeout:
        return False
    with lock:
        if _record(cell):
            return False
        try:
            if cell.source:
                _train_once(cell.source)
            record = _summary([_run(step) for step in cell.steps])
        except TrainingError as error:
            record = {"failure": str(error)}
        except InputError as error:
            raise InputError(f"{cell.method} on {cell.task}: {error}") from error
        write_json(cell.record, record | {"code": _code_digest()})
        # A model holds its backbone, and a benchmark makes hundreds.
        shutil.rmtree(cell.record.with_suffix(""), ignore_errors=True)
    return True


def _train_once(source: CidaConfig) -> None:
    folder = Path(source.output_dir)
    with FileLock(folder.with_suffix(".lock")):
        if not read_record(folder / "metrics.json"):
            run_upgrade_method(source)


def _run(step: RunConfig) -> dict[str, Any]:
    if isinstance(step, FollowConfig):
        return run_follow_method(step).metrics
    assert isinstance(step, CidaConfig)
    return run_upgrade_method(step).metrics


def _summary(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """What is kept of a cell: the scores of its last run, with and without adaptation."""
    last, test = runs[-1], runs[-1].get("test")
    if not test:
        raise InputError("no test image is left to score")
    record = {"seconds": sum(run["seconds"] for run in runs), "verdict": last["verdict"]["level"]}
    if "generalist" in test:
        matrices = {role: scores["matrix"] for role, scores in test.items()}
        unmoved = [matrices["generalist"][0]] * len(matrices["generalist"])
        scores, unadapted = (
            summarise(served, peaks) | {"newest": served[-1][-1]}
            for served, peaks in (matrices.values(), (unmoved, unmoved))
        )
        return record | {"scores": scores, "unadapted": unadapted, "matrices": matrices}
    names = {"ALL": "all", "PRIV": "private"}
    names |= {f"{name}_class_mean": f"{key}_class_mean" for name, key in names.items()}
    scores, unadapted = (
        {name: test[moment][key] for name, key in names.items()}
        | {"source": last.get("source_test", {}).get(moment)}
        | {"junk": last.get("junk", {}).get(moment)}
        for moment in ("after", "before")
    )
    return record | {"scores": scores, "unadapted": unadapted, "shots": last.get("shots", [])}


def _entry(cell: Cell) -> Entry:
    config, record = cell.steps[0], _record(cell)
    record.pop("code", None)
    sees = ["source images"] if config.rereads_source else []
    if isinstance(config, CidaConfig) and config.extra_labels:
        sees.append(f"oracle labels for {100 * config.labeled_share:g}% of the unknown")
    elif config.extra_labels:
        sees.append("all target labels (supervised)")
    mark = config.extra_labels or ""
    label = cell.method if mark in cell.method.lower() else f"{cell.method} ({mark})"
    return Entry(cell.task, cell.method, label, cell.seed, ", ".join(sees), config, **record)


def _write(plan: Plan, results: Results, table: str) -> list[Path]:
    stem, page = (
        plan.folder / plan.config.name,
        Path(plan.config.page) if plan.config.page else None,
    )
    written = [Path(f"{stem}.md"), Path(f"{stem}.csv")]
    write_text(written[0], table)
    write_text(written[1], tables.csv_text(results))
    for name, figure in figures(results) if can_plot() else ():
        written.append(Path(f"{stem}_{name}.png"))
        with replacing(written[-1]) as draft:
            figure.savefig(draft, dpi=100)
    if page and (section := plan.section(page)):
        text, (start, end) = section.string, section.span(1)
        with replacing(page) as draft:
            text = f"{text[:start]}\n\n{table}\n{text[end:]}"
            draft.write_text(text, encoding="utf-8", errors="surrogateescape")
        for plot in written[2:]:
            if f"({plot.name})" in text and plot.parent.resolve() != page.parent.resolve():
                shutil.copyfile(plot, page.with_name(plot.name))
        written.append(page)
    return written
