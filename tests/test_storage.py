import errno
import json
import shutil
from pathlib import Path

import filelock
import numpy as np
import pytest

import apps.cida
import cidatf
from cidatf import InputError
from cidatf.commands.monitor import RunMonitor
from cidatf.model.folder import ModelFolder
from cidatf.storage.atomic import replacing
from tests.support import QUICK, digits, same_arrays, weights, write_folder

LEARN = QUICK | {"effort": 0.2}


def test_an_existing_run_is_kept_unless_overwritten(capsys):
    source = digits("01", each=10)
    cidatf.train(source, "run", **LEARN)
    first, written = weights("run"), Path("run/metrics.json").stat().st_mtime_ns
    cidatf.train(source, "run", **(LEARN | {"quiet": False}))
    assert "nothing to do" in capsys.readouterr().out
    for data, options in ((source, {"seed": 1}), (digits("01", each=11), {})):
        with pytest.raises(InputError, match="--overwrite"):
            cidatf.train(data, "run", **options, **LEARN)
    with pytest.raises(cidatf.TrainingError):
        cidatf.train(source, "run", learning_rate=1e30, overwrite=True, **LEARN)
    assert Path("run/metrics.json").stat().st_mtime_ns == written
    assert same_arrays(first, weights("run"))
    cidatf.train(source, "run", seed=1, overwrite=True, **LEARN)
    assert not same_arrays(first, weights("run"))


def test_a_run_cannot_write_into_its_parent_or_a_live_run(base):
    options = {"shots": digits("3", each=1), "overwrite": True, **QUICK}
    with pytest.raises(InputError, match="must differ from --model"):
        cidatf.upgrade(base, output_dir=base, **options)
    Path("run").mkdir()
    with filelock.FileLock("run/.lock"), pytest.raises(InputError, match="another run is using"):
        cidatf.upgrade(base, output_dir="run", **options)


@pytest.mark.slow
def test_a_run_interrupted_in_every_stage_ends_with_the_same_weights(monkeypatch):
    options = {
        "source": digits("01", each=20),
        "target": digits("012", "test", each=10)[0],
        "shots": digits("2", each=1),
        **(QUICK | {"effort": 0.15}),
    }
    whole = cidatf.upgrade(output_dir="whole", **options)
    save, saves = RunMonitor.save, []

    def save_and_stop(monitor, stage, history):
        save(monitor, stage, history)
        saves.append((stage.name, len(history)))
        if len(history) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(RunMonitor, "save", save_and_stop)
    for _ in whole.metrics["losses"]:
        with pytest.raises(KeyboardInterrupt):
            cidatf.upgrade(output_dir="pieces", **options)
    pieces = cidatf.upgrade(output_dir="pieces", **options)
    assert len(saves) == len(set(saves))
    assert same_arrays(weights("whole"), weights("pieces"))
    assert pieces.metrics["losses"] == whole.metrics["losses"]


def test_a_full_disk_damages_no_earlier_model(monkeypatch, capsys):
    write_folder("source", digits("01", each=5))
    cidatf.train("source", "run", **QUICK)
    first, savez = weights("run"), np.savez

    def until_full(path, *arrays, **named):
        if path.name == "prototypes.npz":
            raise OSError(errno.ENOSPC, "No space left on device")
        savez(path, *arrays, **named)

    monkeypatch.setattr(np, "savez", until_full)
    flags = ["--source=source", "--output_dir=run", "--effort=0.01", "--overwrite"]
    assert apps.cida.main(flags) == 1
    assert "No space left" in capsys.readouterr().err
    assert same_arrays(first, weights("run"))
    assert ModelFolder("run").digests


def test_a_failed_write_leaves_the_old_folder():
    Path("model").mkdir()
    Path("model/old").touch()
    with pytest.raises(OSError, match="full"), replacing(Path("model")) as draft:
        draft.mkdir()
        (draft / "half").touch()
        raise OSError("disk full")
    assert sorted(map(str, Path().rglob("*"))) == ["model", "model/old"]


def test_damaged_and_newer_models_are_refused_by_name(base):
    image = np.zeros((1, 8, 8), np.uint8)
    for name in ("cut", "newer", "garbled"):
        shutil.copytree(base, name)
    Path("cut/model/weights.npz").write_bytes(Path("cut/model/weights.npz").read_bytes()[:-9])
    manifest = json.loads(Path("newer/model/manifest.json").read_text())
    Path("newer/model/manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    Path("garbled/model/manifest.json").write_text("{")
    for name, cause in (("cut", "weights.npz is"), ("newer", "version 99"), ("garbled", "damaged")):
        with pytest.raises(InputError, match=f"{name}/model.*{cause}"):
            cidatf.predict(name, image)
