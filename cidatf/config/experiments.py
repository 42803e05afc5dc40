"""The options of `tune` and `benchmark`."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from cidatf.config.learning import FollowConfig
from cidatf.config.options import one_of, option, require, required
from cidatf.config.shared import PlacesConfig, QuietConfig
from cidatf.config.values import (
    SCORES,
    Options,
    PathLike,
)


class TrialConfig(FollowConfig):
    """One run of a search, which needs rows of the memory that were never replayed."""

    @property
    def holds_out_memory(self) -> bool:
        return True


@dataclasses.dataclass(frozen=True, kw_only=True)
class TuneConfig(FollowConfig):
    """A search for Bobu's λ."""

    tuner: str = option("grid", "KerasTuner's search.", choices=("grid", "random", "bayesian"))
    objective: str = option(
        "label_free", "'oracle' chooses by the labels of --tests.", choices=("label_free", "oracle")
    )
    trials: int = option(5, "How many values to try.", least=2)
    lambda_min: float = option(0.001, "The lower end of the logarithmic range.")
    lambda_max: float = option(10.0, "Its upper end.")
    method: str = option("bobu", "The method that has a λ.", choices=["bobu"])
    export: bool = option(False, "Put each trial's model in service, if it passes.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.targets), "--targets is required")
        require(
            0 < self.lambda_min < self.lambda_max < math.inf,
            "--lambda_min must be above 0 and below --lambda_max",
        )
        require(
            self.objective != "oracle" or len(self.tests) > len(self.targets),
            "--objective=oracle needs --tests for every domain, the source first",
        )
        require(
            self.memory_size is None or self.memory_size >= 10,
            "--memory_size must be at least 10, to hold a tenth out",
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class BenchmarkConfig(PlacesConfig, QuietConfig):
    """Tasks × methods × seeds."""

    tasks: Mapping[str, Options | Sequence[Options]] = option(
        None,
        "By name: the options of a run, or a list of them for upgrades in a row.",
        is_flag=False,
    )
    methods: Mapping[str, Options] = option(
        None, "By name: the options that make it.", is_flag=False
    )
    common: Options = option(
        None, "Options of every run, which tasks and then methods override.", is_flag=False
    )
    published: Mapping[str, Sequence[str]] = option(
        None, "By method: a paper's figures, as '72.2/72.6' for each task.", is_flag=False
    )
    command: str = option("cida", "Whose options the tasks and methods hold.", choices=SCORES)
    seeds: Sequence[int] = option(
        (0, 1, 2), "A seed draws the same shots for every method.", distinct=True
    )
    source_seed: int | None = option(
        None, "cida: upgrade one source model, of this seed, with all --seeds.", least=0
    )
    scores: Sequence[str] = option(
        (), "What the table shows. Default: ALL,PRIV or APA,AHA,ALA,ADiA.", distinct=True
    )
    only: Sequence[str] = option(
        (),
        "Run only these tasks or methods. The table shows all that have finished.",
        distinct=True,
    )
    overwrite: bool = option(False, "Make those runs anew, with their source models.")
    output_dir: PathLike = required("Where runs, tables and plots go. Benchmarks may share one.")
    name: str = option("results", "The stem of the written files' names.")
    page: PathLike | None = option(
        None, "A Markdown file whose <!-- NAME --> section takes the table."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("common", "published"):
            object.__setattr__(self, name, getattr(self, name) or {})
        require(not Path(self.output_dir).is_file(), "--output_dir is a file, not a folder")
        require(bool(self.tasks and self.methods), "give a --task and a --method, or more")
        require(bool(re.fullmatch(r"\w[\w.-]*", self.name)), "--name takes letters, digits, _.-")
        seeds = [str(seed).strip() for seed in self.seeds]
        require(bool(seeds) and all(map(str.isdecimal, seeds)), "--seeds takes whole numbers")
        object.__setattr__(self, "seeds", tuple(dict.fromkeys(map(int, seeds))))
        usual, others = SCORES[self.command]
        object.__setattr__(self, "scores", self.scores or usual)
        for score in self.scores:
            one_of("scores", score, usual + others)
        for name in self.only:
            one_of("only", name, [*self.tasks, *self.methods])
        for name in self.published:
            one_of("published", name, self.methods)
