import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import apps.f2l
import apps.tune
import cidatf
from cidatf import Run
from cidatf.research import tune
from tests.support import write_folder
from tests.test_follow import turned


@pytest.mark.slow
def test_an_interrupted_search_resumes_and_its_flagfile_repeats_the_best_trial(monkeypatch):
    for name, data in (("d0", turned(0, each=30)), ("d1", turned(50, each=20))):
        write_folder(name, data)
    flags = ["--source=d0", "--targets=d1", "--backbone=small", "--effort=0.05", "--trials=2"]
    flags += ["--output_dir=search", "--force", "--noreport"]
    run_follow = tune.run_follow_method

    def stop_at_the_last(config):
        if config.bobu_lambda == 10:
            raise KeyboardInterrupt
        return run_follow(config)

    with monkeypatch.context() as patch:
        patch.setattr(tune, "run_follow_method", stop_at_the_last)
        assert apps.tune.main(flags) == 130
    done = {path: path.stat().st_mtime_ns for path in Path("search/trials").rglob("weights.npz")}
    assert not apps.tune.main(flags)
    assert len(done) == 2
    assert done == {path: path.stat().st_mtime_ns for path in done}
    metrics = json.loads(Path("search/metrics.json").read_text())
    assert [trial["lambda"] for trial in metrics["trials"]] == [0.001, 10]
    assert not Path("savedmodels").exists()
    assert Image.open("search/trade_off.png").width > 300
    assert not apps.f2l.main(["--flagfile=search/best.cfg", "--noexport"])
    (best,) = (t for t in metrics["trials"] if t["lambda"] == metrics["best_lambda"])
    again, trial = (
        json.loads(Path(run, "metrics.json").read_text())["recipe_values"]["adapt"]
        for run in ("search/best", best["run"])
    )
    # A trial alone holds a part of its memory out.
    assert trial["holds_out"] and again == trial | {"holds_out": False}
    assert not apps.tune.main(["--flagfile=search/flags.cfg"])


@pytest.mark.parametrize("tuner", ["grid", "random", "bayesian"])
@pytest.mark.parametrize(("objective", "choose"), [("label_free", min), ("oracle", max)])
def test_each_tuner_maximises_the_chosen_objective(base, monkeypatch, tuner, objective, choose):
    def trial(config):
        """The label-free score falls with λ, and the true one rises."""
        level = 0.5 + np.log10(config.bobu_lambda) / 10
        label_free = {"plasticity": [1 - level], "stability": [1.0]}
        test = {"generalist": dict.fromkeys(("APA", "AHA", "ALA"), level)}
        return Run(config.output_dir, {"label_free": label_free, "test": test})

    monkeypatch.setattr(tune, "run_follow_method", trial)
    data = turned(0, classes="012", each=2)
    options = {"targets": [data], "tests": [data, data], "tuner": tuner, "objective": objective}
    metrics = cidatf.tune(base, output_dir="search", quiet=True, **options).metrics
    tried = [trial["lambda"] for trial in metrics["trials"]]
    assert 3 <= len(tried) <= 5
    assert 0.001 <= min(tried) < 0.1 and max(tried) <= 10
    assert metrics["best_lambda"] == choose(tried)
    assert objective in Path("search/best.cfg").read_text()
