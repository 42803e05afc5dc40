import csv
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import apps.benchmark
import cidatf
from benchmarks.natural_runs import DATA_SETS
from cidatf.research.benchmarking import runner
from tests.support import QUICK, ROOT, digits, slanted
from tests.textures import backbone, textures

CONFIG = """\
--name=mine
--output_dir=out
--seeds=1,2
--source_seed=0
--common=--flagfile=shared.cfg
--task=near | <b>: --target=near.npz
--task=absent: --target=nowhere.npz
--method==ours:
--method=SHOT: --method=shot --most_seeds=1
--method=own: --method=my_method.py:self_train --most_seeds=1
--published==ours: 50/- 60/61
"""
SHARED = """\
--source=source.npz
--backbone=my_backbone.keras
--shared_classes=0,1,2
--new_classes=3,4
--effort=0.15
--data_hint=Ask the lab.
"""


@pytest.fixture(autouse=True)
def examples_of_the_docs():
    page = "".join((ROOT / "docs" / name).read_text() for name in ("cida.md", "f2l.md"))
    for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", page, re.DOTALL):
        Path(name).write_text(code)


@pytest.fixture
def flags():
    runpy.run_path("my_backbone.py")
    for name, style in (("source", 0), ("near", 1)):
        images, labels = textures(range(5), 15, style)
        np.savez(name, x=images, y=labels)
    Path("configs").mkdir()
    Path("configs/mine.cfg").write_text(CONFIG)
    Path("configs/shared.cfg").write_text(SHARED)
    return ["--flagfile", "configs/mine.cfg"]


@pytest.mark.slow
def test_a_benchmark_runs_once_and_tabulates(flags, capsys, monkeypatch):
    Path("page.md").write_text(
        "Top\n<!-- mine -->\nold\n<!-- end of mine -->\n![](mine_scores.png)"
    )
    assert apps.benchmark.main([*flags, "--page=page.md"]) == 0
    assert re.search("absent lacks data.*nowhere.npz.*\nAsk the lab", capsys.readouterr().err)
    rows = list(csv.DictReader(Path("out/mine.csv").read_text().splitlines()))
    runs = [(row["method"], row["seed"]) for row in rows]
    assert runs == [("'=ours", "1"), ("SHOT (oracle)", "1"), ("own", "1"), ("'=ours", "2")]
    assert all(float(row["ALL"]) > float(row["ALL_unadapted"]) for row in rows[::2])
    shots = [str(json.loads(file.read_text())["shots"]) for file in Path("out/runs").glob("*.json")]
    assert sorted(map(shots.count, set(shots))) == [1, 3]
    # The source model of the two methods of CIDA's kind, and SHOT's, which is as its authors'.
    assert len(list(Path("out").rglob("manifest.json"))) == 2

    table, ours = Path("out/mine.md").read_text(), [100 * float(rows[i]["ALL"]) for i in (0, 3)]
    mean, deviation = re.search(r"=ours \|  \| 2 \| (\S+)(?: ± (\S+))? \(50.0\)", table).groups(0)
    assert float(mean) == pytest.approx(np.mean(ours), abs=0.06)
    assert float(deviation) == pytest.approx(np.std(ours, ddof=1), abs=0.06)
    assert "| SHOT (oracle) | oracle labels for 5% of the unknown | 1 |" in table
    assert r"near \| \<b\>" in table and "No data for absent" in table
    page = Path("page.md").read_text()
    assert table in page and "old" not in page and page.startswith("Top")
    assert Path("mine_scores.png").read_bytes().startswith(b"\x89PNG")

    started = []

    def diverge(config):
        started.append(config.method)
        raise cidatf.TrainingError("too fast")

    monkeypatch.setattr(runner, "run_upgrade_method", diverge)
    assert apps.benchmark.main(flags) == 0
    assert not started and Path("out/mine.md").read_text() == table
    Path("my_method.py").write_text(Path("my_method.py").read_text() + "# edited\n")
    assert apps.benchmark.main(flags) == 0
    assert started == ["my_method.py:self_train"]
    assert "Diverged, and left out: own" in Path("out/mine.md").read_text()
    np.savez("near", x=textures(range(5), 9)[0], y=textures(range(5), 9)[1])
    assert apps.benchmark.main([*flags, "--only=SHOT"]) == 0
    assert started[1:] == ["shot"] and "other code" not in capsys.readouterr().err
    monkeypatch.setattr(runner, "_code_digest", lambda: "edited")
    assert apps.benchmark.main([*flags, "--only=SHOT"]) == 0
    assert started[1:] == ["shot"] and "1 runs were made by other code" in capsys.readouterr().err
    assert apps.benchmark.main([*flags, "--only=SHOT", "--overwrite"]) == 0
    assert started[2:] == ["cida"], "the source model is trained anew"


@pytest.mark.slow
def test_upgrades_in_a_row_are_scored_by_the_last(flags):
    backbone().save("own.keras")
    first = {"source": "source.npz", "backbone": "own.keras", "new_classes": ["3"]}
    steps = [
        first | {"shared_classes": list("012")},
        {"new_classes": ["4"], "source_test": "near.npz"},
    ]
    options = {"common": {"target": "near.npz", "effort": 0.4}, "seeds": [0], "quiet": True}
    (row,) = cidatf.benchmark("out", tasks={"two": steps}, methods={"tuned": {}}, **options)
    # Before the last step, the model knows four of five equally large classes.
    assert 0.7 < row["ALL_unadapted"] < 0.82 < row["ALL"]
    assert row["source"] > 0.9


@pytest.mark.slow
def test_a_sequence_gets_its_plots_and_takes_an_own_loss():
    for name, (images, labels) in {"a": digits("01"), "b": slanted(digits("01"))}.items():
        np.savez(name, x=images, y=labels.astype(int))
    task = {"source": "a.npz", "targets": ["b.npz"], "tests": ["a.npz", "b.npz"], "effort": 0.02}
    own = {"method": "specialist", "alignment": "my_loss.py:moments"}
    methods = {"$own": own, "none": {"method": "source_only", "memory_size": 10}}
    options = {"command": "f2l", "seeds": [0], "common": {"backbone": "small"}}
    rows = cidatf.benchmark("out", tasks={"lean": task}, methods=methods, **options)
    assert rows[1]["ALA"] == rows[1]["ALA_unadapted"] == rows[0]["ALA_unadapted"]
    plots = {path.stem.removeprefix("results_") for path in Path("out").glob("*.png")}
    assert plots == {"scores", "matrices", "trade_off", "memory"}


def test_an_own_loss_trains_but_is_never_run_by_opening_a_model(base):
    options = QUICK | {
        "targets": [slanted(digits("012"))[0]],
        "method": "specialist",
        "effort": 0.3,
    }
    run = cidatf.follow(base, alignment="my_loss.py:moments", output_dir="run", **options)
    first, *_, last = run.metrics["losses"]["domain 1 specialist"]
    assert last["moments"] < first["moments"]
    with pytest.raises(cidatf.InputError, match="give --alignment anew"):
        cidatf.follow("run", output_dir="next", **options)
    with pytest.raises(cidatf.InputError, match="defines no function 'moment'"):
        cidatf.follow("run", alignment="my_loss.py:moment", output_dir="next", **options)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--method=SHOT: --method=dann", "'SHOT' is given twice"),
        ("--method=--method=dann", "is written 'NAME: ...'"),
        ("--method=x: --metod=dann", "--method=x: Unknown command line flag 'metod'"),
        ("--method=x: --without=L_r", "x on near | <b>: --without must be one of"),
        ("--method=x: --method=dann then --effort=1", "'then' belongs in a --task"),
        ("--method=x: --seed=3", "--seeds"),
        ("--method=x: --most_seeds=0", "--most_seeds must be at least 1"),
        ("--task=x: --target='near.npz", "No closing quotation"),
        ("--task=x: --target=near.npz --new_classes=", "nothing to score"),
        ("--published=SHOT: 72,2/70", "give ALL/PRIV in percent"),
        ("--published=shot: 72/70", "--published must be one of"),
        ("--seeds=1-3", "--seeds takes whole numbers"),
        ("--scores=ALA", "--scores must be one of"),
        ("--only=shot", "--only must be one of"),
        ("--page=configs/shared.cfg", "must hold the lines <!-- mine -->"),
        ("--data_dir=elsewhere", "no task has its data"),
    ],
)
def test_a_bad_benchmark_is_refused_before_any_run(flags, more, message, capsys):
    assert apps.benchmark.main([*flags, more]) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "config", sorted(ROOT.glob("configs/benchmarks/*.cfg")), ids=lambda p: p.stem
)
def test_every_shipped_benchmark_plans_its_runs(config, monkeypatch):
    plans = []
    monkeypatch.setattr(runner, "run_benchmark", plans.append)
    sets = "mnist.npz usps.h5 caltech10 office31/amazon office31/dslr office31/webcam"
    for name in [*sets.split(), *(f"mnist_m/mnist_m_{s}_labels.txt" for s in ("train", "test"))]:
        Path("data", name).mkdir(parents=True)
    photos = (place for places in DATA_SETS.values() for place in places if "office" not in place)
    for name in ("visda/train", "visda/validation", *(p for p in photos if "@" not in p)):
        Path("data", name).mkdir(parents=True)
    assert apps.benchmark.main([f"--flagfile={config}", "--data_dir=data"]) == 0
    (plan,) = plans
    assert plan.config.name == config.stem
    assert {cell.method for cell in plan.cells} == set(plan.config.methods)
    assert len({cell.record for cell in plan.cells}) == len(plan.cells)
