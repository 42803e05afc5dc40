"""The tuning job: a KerasTuner search for Bobu's λ."""

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras_tuner
import numpy as np

from cidatf.commands.identity import flagfile
from cidatf.commands.job import Job
from cidatf.commands.opening import open_parent
from cidatf.config.experiments import TrialConfig, TuneConfig
from cidatf.config.learning import FollowConfig
from cidatf.config.values import OF_FIRST_MODEL
from cidatf.errors import InputError
from cidatf.features.cluster import is_chief
from cidatf.learn.inputs.follow import SequenceData
from cidatf.research.methods import run_follow_method
from cidatf.research.plotting import can_plot
from cidatf.research.trade_off import plot_trade_off
from cidatf.results import Run
from cidatf.storage.atomic import replacing, write_text

_TUNERS = {
    "grid": keras_tuner.GridSearch,
    "random": keras_tuner.RandomSearch,
    "bayesian": keras_tuner.BayesianOptimization,
}


def run_tune(config: TuneConfig) -> Run:
    parent = open_parent(config)
    data = SequenceData.read(config, parent.folder if parent else None)
    job = Job.of(config, "tune", data.recipe, parent or data.first_source, data.domains)
    run = job.run(lambda: _tune(config, job), lambda metrics: job.finish(job.folder, metrics))
    job.say(_summary(run))
    return run


def _following(config: TuneConfig, **changes: Any) -> FollowConfig:
    settings = {
        field.name: getattr(config, field.name) for field in dataclasses.fields(FollowConfig)
    }
    return TrialConfig(**settings | changes)


def _tune(config: TuneConfig, job: Job) -> dict[str, Any]:
    """Each trial is a whole run of its own, which starts from the saved source model."""
    folder = job.folder.path
    # Named for this search, so that one which overwrites it finds no stale run.
    trials_folder = folder / "trials" / job.folder.fingerprint
    start = config.model
    if start is None:
        source = _following(
            config, output_dir=trials_folder / "source", targets=(), tests=(), overwrite=False
        )
        start = run_follow_method(source).output_dir
    # A bad λ is to be scored, not stopped.
    from_start = {"model": start, "source": None, "force": True, **OF_FIRST_MODEL}
    trials: dict[float, dict[str, Any]] = {}

    def score(weight: float) -> float:
        job.say(f"\nTrial {len(trials) + 1} of {config.trials}: λ = {weight:g}")
        output_dir = trials_folder / f"lambda_{weight:g}"
        trial = _following(
            config, output_dir=output_dir, bobu_lambda=weight, overwrite=False, **from_start
        )
        trials[weight] = {"lambda": weight, "run": str(output_dir)} | _scores(
            run_follow_method(trial), len(config.targets)
        )
        return trials[weight][config.objective]

    # KerasTuner deletes whatever it finds in its folder.
    with tempfile.TemporaryDirectory() as elsewhere:
        _search(config, Path(elsewhere), score)
    ranked = sorted(trials.values(), key=lambda trial: trial["lambda"])
    best = max(ranked, key=lambda trial: trial[config.objective])
    chosen = _following(config, output_dir=folder / "best", bobu_lambda=best["lambda"], export=True)
    header = f"# The best λ by the {config.objective} objective, for `cidatf f2l --flagfile`.\n"
    if is_chief():
        write_text(folder / "best.cfg", header + flagfile(chosen))
    if is_chief() and can_plot():
        with replacing(folder / "trade_off.png") as draft:
            plot_trade_off(ranked, best, config.objective, draft)
    return {
        "method": "tune",
        "tuner": config.tuner,
        "objective": config.objective,
        "best_lambda": best["lambda"],
        "trials": ranked,
    }


def _scores(run: Run, num_targets: int) -> dict[str, float | None]:
    """The label-free objective multiplies the fit to each new domain by what is kept at the end."""
    label_free = run.metrics["label_free"]
    plasticity = float(np.mean(label_free["plasticity"][-num_targets:]))
    stability = label_free["stability"][-1]
    if stability is None:
        raise InputError("the memory is too small to measure forgetting: give more source images")
    scores = {
        "plasticity": plasticity,
        "stability": stability,
        "label_free": plasticity * stability,
    }
    test = run.metrics.get("test", {}).get("generalist", {})
    return scores | {"APA": test.get("APA"), "AHA": test.get("AHA"), "oracle": test.get("ALA")}


def _search(config: TuneConfig, folder: Path, score: Callable[[float], float]) -> None:
    """Runs the tuner from its start. It is seeded, so on resuming it meets the finished trials."""
    space = keras_tuner.HyperParameters()
    if config.tuner == "grid":
        grid = np.geomspace(config.lambda_min, config.lambda_max, config.trials)
        space.Choice("lambda", grid.tolist())
    else:
        space.Float("lambda", config.lambda_min, config.lambda_max, sampling="log")

    search: Any = _TUNERS[config.tuner]

    class Tuner(search):
        def run_trial(self, trial: Any) -> dict[str, float]:
            return {config.objective: score(float(f"{trial.hyperparameters['lambda']:.3g}"))}

        def _try_run_and_update_trial(self, trial: Any, **_: Any) -> None:
            """Lets errors through. KerasTuner would print them and go on to the next trial."""
            self._run_and_update_trial(trial)
            trial.status = "COMPLETED"

    Tuner(
        objective=keras_tuner.Objective(config.objective, "max"),
        hyperparameters=space,
        max_trials=config.trials,
        # KerasTuner takes 0 for "no seed".
        seed=config.seed + 1,
        directory=folder,
        project_name="keras_tuner",
        overwrite=True,
    ).search(verbose=0)


def _summary(run: Run) -> str:
    metrics = run.metrics
    columns = ["lambda", "plasticity", "stability", "label_free", "APA", "AHA", "oracle"]
    columns = [name for name in columns if metrics["trials"][0][name] is not None]
    lines = ["", "".join(f"{name:>12}" for name in columns)]
    lines += ["".join(f"{trial[name]:12.3g}" for name in columns) for trial in metrics["trials"]]
    return "\n".join(
        [
            *lines,
            f"\nBest λ by the {metrics['objective']} objective: {metrics['best_lambda']:g}",
            f"Flagfile {run.output_dir / 'best.cfg'}",
            *(f"Plot     {plot}" for plot in run.output_dir.glob("trade_off.png")),
        ]
    )
