"""The runs of a benchmark, each checked and named before any starts. Imports no TensorFlow."""

import dataclasses
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cidatf import plugins
from cidatf.commands.identity import settings_of
from cidatf.config.experiments import BenchmarkConfig
from cidatf.config.learning import CidaConfig, FollowConfig, RunConfig
from cidatf.config.options import refuse_unknown
from cidatf.config.values import OF_FIRST_MODEL, Options, is_path
from cidatf.data.location import MissingDataError, locate_all
from cidatf.errors import InputError
from cidatf.model.lineage import short_hash
from cidatf.storage.atomic import file_digest
from cidatf.storage.ownership import bears, is_taken, refuse_foreign

_MANNERS: dict[str, Any] = {
    "export": False,
    "report": False,
    "quiet": True,
    "force": True,
    "overwrite": False,
}
_PLOTS = ("scores", "matrices", "trade_off", "memory")
_OF_SOURCE = (
    "source",
    "shared_classes",
    "aliases",
    "recipe",
    "augment",
    "precision",
    "keep_examples",
)
# A method's own effort and rate are for its upgrade, so that all methods start from one model.
_OF_TASK = ("effort", "learning_rate", "data_dir", "cache_dir", "skip_bad_images")
_OF_READING = ("cache_limit", "label_column", "pixel_range", "all_images")


@dataclasses.dataclass(frozen=True)
class Cell:
    """One method on one task with one seed.

    Attributes:
        source: The training of the source model, which other cells may share.
        steps: The runs, each of which goes on from the last.
        record: Where its scores are kept. The name covers its settings and its data.
    """

    task: str
    method: str
    seed: int
    source: CidaConfig | None
    steps: list[RunConfig]
    record: Path


class Plan:
    """The cells of the tasks that have their data, and what the other tasks lack."""

    def __init__(self, config: BenchmarkConfig) -> None:
        self.config, self.folder = config, Path(config.output_dir)
        self.cells: list[Cell] = []
        self.lacking: dict[str, str] = {}
        self._digests: dict[str, str] = {}
        self.published = {name: self._figures(name) for name in config.published}
        if config.page is not None and not self.section(Path(config.page)):
            raise InputError(
                f"--page: {str(config.page)!r} must hold the lines <!-- {config.name} --> "
                f"and <!-- end of {config.name} -->"
            )
        self._require_own_outputs()
        for task in config.tasks:
            try:
                self.cells += [cell for name in config.methods for cell in self._cells(task, name)]
            except MissingDataError as error:
                self.lacking[task] = str(error)
        if not self.cells:
            raise InputError("no task has its data.\n" + self.what_is_lacking())
        # Seed by seed, so that an interrupted benchmark has a whole table.
        self.cells.sort(key=lambda cell: config.seeds.index(cell.seed))

    def _require_own_outputs(self) -> None:
        stem = self.folder / self.config.name
        table, rows = Path(f"{stem}.md"), Path(f"{stem}.csv")
        ours = {table: bears(table, "| method |", ", in percent; seeds")}
        ours[rows] = bears(rows, "task,method,seed,also_sees")
        for plot in (Path(f"{stem}_{name}.png") for name in _PLOTS):
            ours[plot] = ours[table] and bears(plot, "Matplotlib")
        refuse_foreign(path for path, is_ours in ours.items() if is_taken(path) and not is_ours)

    def what_is_lacking(self) -> str:
        lines = (f"{task} lacks data: {reason}" for task, reason in self.lacking.items())
        return "\n".join(dict.fromkeys("\n".join(lines).splitlines()))

    def is_chosen(self, cell: Cell) -> bool:
        only = set(self.config.only)
        axes = (cell.task, self.config.tasks), (cell.method, self.config.methods)
        return all(name in only or only.isdisjoint(names) for name, names in axes)

    def section(self, page: Path) -> re.Match[str] | None:
        """The part of a page that takes the table, as group 1."""
        text = (
            page.read_text(encoding="utf-8-sig", errors="surrogateescape") if page.is_file() else ""
        )
        name = re.escape(self.config.name)
        return re.search(rf"<!-- {name} -->(.*?)<!-- end of {name} -->", text, re.DOTALL)

    def _figures(self, method: str) -> dict[str, list[float]]:
        """A paper's scores for each task, with NaN where it has none."""
        config, rows = self.config, []
        for entry in config.published[method]:
            parts = ["-"] * len(config.scores) if entry == "-" else entry.split("/")
            if all(re.fullmatch(r"-|-?\d+(\.\d+)?", part) for part in parts):
                rows.append([math.nan if part == "-" else float(part) for part in parts])
        # Tasks that the user adds come last, and have no figure.
        whole = len(rows) == len(config.published[method]) <= len(config.tasks)
        if not whole or any(len(row) != len(config.scores) for row in rows):
            raise InputError(
                f"--published={method}: give {'/'.join(config.scores)} in percent for each task "
                "in order, divided by spaces, with - for none"
            )
        return dict(zip(config.tasks, rows, strict=False))

    def _cells(self, task: str, method: str) -> list[Cell]:
        config, given = self.config, self.config.tasks[task]
        places = {n: getattr(config, n) for n in ("data_dir", "cache_dir") if getattr(config, n)}
        steps = [given] if isinstance(given, Mapping) else given
        shared = [{**config.common, **step, **places} for step in steps]
        own = dict(config.methods[method])
        most = min(each.pop("most_seeds", len(config.seeds)) for each in (*shared, own))
        try:
            if most < 1:
                raise InputError("--most_seeds must be at least 1")
            if any("seed" in each for each in (own, *steps)):
                raise InputError("--seed is set by the benchmark's --seeds")
            return [self._cell(task, method, seed, shared, own) for seed in config.seeds[:most]]
        except MissingDataError:
            raise
        except (InputError, TypeError) as error:
            raise InputError(f"{method} on {task}: {error}") from error

    def _cell(
        self, task: str, method: str, seed: int, shared: list[dict[str, Any]], own: Options
    ) -> Cell:
        is_cida = self.config.command == "cida"
        kind = CidaConfig if is_cida else FollowConfig
        for options in (*shared, own):
            refuse_unknown("the run", options, [field.name for field in dataclasses.fields(kind)])
        settled = _MANNERS | {"seed": seed, "output_dir": self.folder}
        # CIDA's setting has no source data. The store is the default F2L's memory.
        shared = [{"keep_examples": not is_cida} | options for options in shared]
        first = kind(**{**shared[0], **own, **settled})
        source = self._source(first, shared[0]) if isinstance(first, CidaConfig) else None
        steps = [_going_on(first, source.output_dir) if source else first]
        for options in shared[1:]:
            later: dict[str, Any] = {**options, **own, **settled, **OF_FIRST_MODEL}
            later.update(model=self.folder, source=first.source if first.rereads_source else None)
            steps.append(kind(**later))
        if not _is_scored(steps[-1]):
            wanted = (
                "--target, with --test or --new_classes" if is_cida else "--targets and --tests"
            )
            raise InputError(f"there is nothing to score: give {wanted}")
        start = source.output_dir if source else first.model
        key = short_hash([self._key(step) for step in steps] + [start and self._model_key(start)])
        folder = self.folder / "runs" / key
        for index, step in enumerate(steps):
            model = folder / str(index - 1) if index else step.model
            places: dict[str, Any] = {
                "output_dir": folder / str(index),
                "examples_dir": folder / "examples",
            }
            steps[index] = dataclasses.replace(step, model=model, **places)
        return Cell(task, method, seed, source, steps, folder.with_suffix(".json"))

    def _source(self, first: CidaConfig, of_task: Options) -> CidaConfig | None:
        if first.source is None or first.model is not None:
            return None
        if first.new_classes and not first.shared_classes:
            raise InputError("--new_classes needs --shared_classes here, to train the source model")
        options = {
            name: getattr(first, name) for name in (*_OF_SOURCE, *_OF_READING, *OF_FIRST_MODEL)
        }
        options |= {name: of_task[name] for name in _OF_TASK if name in of_task}
        options["without"] = first.of_source_training
        seed = first.seed if self.config.source_seed is None else self.config.source_seed
        source = CidaConfig(**options, **_MANNERS, seed=seed, output_dir=self.folder)
        return dataclasses.replace(source, output_dir=self.folder / "sources" / self._key(source))

    def _model_key(self, model: Any) -> str:
        is_ours = Path(model).parent == self.folder / "sources"
        return Path(model).name if is_ours else self._digest(str(model))

    def _key(self, config: RunConfig) -> str:
        if not all(is_path(data) for _, data in config.given_data()):
            raise InputError("a benchmark takes its data by path")
        settings = {name: str(value) for name, value in settings_of(config).items()}
        settings.pop("model", None)
        files = [place.name for place in locate_all(config) if place.scheme == "file"]
        files += [config.backbone] if Path(config.backbone).is_file() else []
        if isinstance(described := getattr(config, "descriptions", None), str):
            files.append(str(Path(config.data_dir or "", described)))
        return short_hash([settings, plugins.digests(settings), [*map(self._digest, files)]])

    def _digest(self, name: str) -> str:
        """Of a file's content, or of the names and sizes in a folder."""
        if name not in self._digests:
            path = Path(name)
            if not path.exists():
                raise InputError(f"{name!r} does not exist")
            files = sorted(file for file in path.rglob("*") if file.is_file())
            sizes = [(str(file.relative_to(path)), file.stat().st_size) for file in files]
            self._digests[name] = short_hash(sizes) if path.is_dir() else file_digest(path)
        return self._digests[name]


def _going_on(config: RunConfig, model: Any) -> RunConfig:
    source = config.source if config.rereads_source else None
    changes: dict[str, Any] = {"model": model, "source": source, **OF_FIRST_MODEL}
    return dataclasses.replace(config, **changes)


def _is_scored(config: RunConfig) -> bool:
    if isinstance(config, FollowConfig):
        return bool(config.targets and config.tests)
    assert isinstance(config, CidaConfig)
    return config.upgrades and bool(config.test or config.new_classes)
