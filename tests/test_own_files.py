"""Nothing of the user's is deleted or replaced, and what is served is what was meant."""

import json
import os
import shutil
import threading
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import cidatf
from cidatf import InputError
from cidatf.features.cache import FeatureCache
from cidatf.model.folder import ModelFolder
from cidatf.model.lineage import Lineage
from cidatf.service.folder import ServingFolder
from cidatf.service.formats import package
from cidatf.storage import atomic
from tests.support import FORMAT1, QUICK
from tests.textures import backbone, textures, write_textures

FROZEN = FORMAT1 / "frozen"
SOURCE, NEAR, FAR = (f"{FORMAT1}/images.npz@{split}" for split in ("source", "near", "far"))
EXPORTING = QUICK | {"export": True, "effort": 0.2, "augment": "none"}


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def contents(folder):
    return {p: p.read_bytes() for p in Path(folder).rglob("*") if p.is_file() and p.name != ".lock"}


def served(folder):
    versions = sorted(Path("savedmodels/frozen", folder).glob("[0-9]*/assets/class_names.json"))
    return ["".join(json.loads(file.read_text())) for file in versions]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    "name",
    ["unfinished/a.npz", "flags.cfg", "model/manifest.json", "metrics.json", "report.html", "logs"],
)
def test_a_users_file_in_the_output_folder_stops_the_run(name, overwrite):
    put(f"run/{name}")
    with pytest.raises(InputError, match=f"run/{Path(name).parts[0]}' would be replaced"):
        cidatf.upgrade(FROZEN, target=NEAR, output_dir="run", overwrite=overwrite, **QUICK)
    assert contents("run") == {Path("run", name): b"mine"}


def test_overwriting_replaces_the_run_and_nothing_that_was_added_to_it():
    shutil.copytree(FORMAT1 / "gated", "run")
    options = {"target": NEAR, "output_dir": "run", "overwrite": True, **QUICK}
    inside, beside = put("run/model/notes.txt"), put("run/notes.txt")
    with pytest.raises(InputError, match=r"notes\.txt' would be replaced"):
        cidatf.upgrade(FROZEN, **options)
    inside.unlink()
    assert cidatf.upgrade(FROZEN, **options).metrics["method"] == "cida"
    assert beside.read_text() == "mine"


def test_a_search_and_a_benchmark_keep_the_users_files():
    put("out/best.cfg"), put("out/results.csv")
    with pytest.raises(InputError, match=r"best\.cfg' would be replaced"):
        cidatf.tune(FROZEN, targets=[NEAR], output_dir="out", overwrite=True)
    with pytest.raises(InputError, match=r"results\.csv' would be replaced"):
        cidatf.benchmark("out", tasks={"t": {"model": FROZEN}}, methods={"m": {}})


def test_discovery_replaces_only_picks_that_are_as_it_left_them():
    write_textures("store", *textures(range(4), 6))
    options = {"overwrite": True, "quiet": True, "groups": 2}
    for _ in range(2):
        assert cidatf.discover(FROZEN, "store", "found", **options)
    with pytest.raises(InputError, match="would replace --images"):
        cidatf.discover(FROZEN, "found/shots", "found", **options)
    Path("found/shots/group_01").rename("found/shots/mug")
    before = contents("found")
    with pytest.raises(InputError, match=r"shots/mug/.* would be replaced"):
        cidatf.discover(FROZEN, "store", "found", **options)
    assert contents("found") == before


def test_an_output_that_is_a_link_or_a_pipe_stays_one():
    Path("link.csv").symlink_to(put("real.csv"))
    Path("real.csv").chmod(0o600)
    expected = cidatf.predict(FROZEN, NEAR, output="link.csv").to_csv()
    assert Path("link.csv").is_symlink() and Path("real.csv").read_text() == expected
    assert Path("real.csv").stat().st_mode & 0o777 == 0o600
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_text()), daemon=True)
    reader.start()
    cidatf.predict(FROZEN, NEAR, output="pipe")
    reader.join(30)
    assert received == [expected] and Path("pipe").is_fifo()


def test_a_write_is_synced_before_its_rename_and_sweeps_only_dead_drafts(monkeypatch):
    dead, mine = put(".cidatf-0123456789ab.draft/weights.npz"), put(".cidatf-notes")
    existed = []
    monkeypatch.setattr(os, "fsync", lambda _: existed.append(Path("file").exists()))
    with atomic.scratch(Path("other")) as live:
        live.touch()
        atomic.write_text(Path("file"), "text")
        assert live.exists() and not dead.exists()
    assert existed == [False, True] and set(Path().iterdir()) == {mine, Path("file")}


def test_an_empty_checkpoint_costs_only_its_stage(capsys):
    def interrupt(epoch, logs):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stop = keras.callbacks.LambdaCallback(on_epoch_end=interrupt)
        cidatf.train(SOURCE, "run", callbacks=[stop], **QUICK)
    put("run/unfinished/source.npz", "")
    cidatf.train(SOURCE, "run", **QUICK)
    assert "source.npz" in capsys.readouterr().err and not Path("run/unfinished").exists()


def test_a_run_is_the_same_run_once_the_cache_is_gone_or_damaged():
    backbone().save("own.keras")
    first = cidatf.train(SOURCE, "run", backbone="own.keras", **QUICK)
    shutil.rmtree("cache")
    assert cidatf.train(SOURCE, "run", backbone="own.keras", **QUICK) == first
    put(next(Path("cache").rglob("*.json")), "")
    assert cidatf.train(SOURCE, "run", backbone="own.keras", **QUICK) == first


def test_the_cache_keeps_to_its_limit_and_to_what_is_needed():
    cache = FeatureCache("kept", ModelFolder(FROZEN).architecture.backbone)
    cache.add([index.to_bytes(32) for index in range(9000)], np.zeros((9000, cache.width)))
    stale, mine = (put(cache.path.with_name(n)) for n in (f"backbone-{'0' * 16}.keras", "my.keras"))
    for file in (stale, mine):
        os.utime(file, (0, 0))
    assert cache.path.stat().st_size > 1e6
    assert len(cidatf.predict(FROZEN, NEAR, cache_dir="kept", cache_limit=5e-4).labels) == 36
    assert cache.path.stat().st_size < 5e5 and mine.exists() and not stale.exists()
    assert cache.missing([(0).to_bytes(32), (8999).to_bytes(32)]) == {(0).to_bytes(32)}


@pytest.mark.parametrize(
    "edit",
    [
        {"class_names": ["0", "1", "2"]},
        {"class_names": ["0", "0"]},
        {"encoder": "small"},
        {"encoder": "new"},
        {"levels": [{"classes": 2, "hidden": 5}]},
        {"preprocessing": {"size": "16", "channels": 3}},
        {"lineage": {"name": "a", "id": "b", "runs": []}},
        {"sha256": {}},
        {"format_version": "1"},
    ],
    ids=str,
)
def test_an_edited_manifest_is_named(edit):
    shutil.copytree(FROZEN, "run")
    manifest = Path("run/model/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | edit))
    with pytest.raises(InputError, match=r"manifest\.json' is damaged"):
        cidatf.predict("run", NEAR)


def test_a_model_that_was_saved_under_numpy_2_1_opens():
    shutil.copytree(FROZEN, "run")
    manifest = json.loads(Path("run/model/manifest.json").read_text())
    for name in manifest["sha256"]:
        archive = zipfile.ZipFile(f"run/model/{name}.npz", "a")
        with archive, archive.open("allow_pickle.npy", "w") as member:
            np.lib.format.write_array(member, np.array(False))
        manifest["sha256"][name] = atomic.file_digest(Path(f"run/model/{name}.npz"))
    put("run/model/manifest.json", json.dumps(manifest))
    assert cidatf.load("run").predict(SOURCE).labels == cidatf.predict(FROZEN, SOURCE).labels


def test_each_watched_path_gets_every_model_of_the_lineage(light_exports):
    cidatf.export(FROZEN)
    cidatf.follow(FROZEN, targets=[f"{NEAR}[:24]"], output_dir="f2l", **EXPORTING)
    cidatf.upgrade("f2l", target=NEAR, new_classes="2", output_dir="cida", **EXPORTING)
    assert served("") == ["01", "01", "012"] and served("generalist") == ["01", "012"]
    assert served("specialist") == ["01"]


def test_a_finished_run_is_exported_when_first_asked_and_only_then(light_exports):
    options = {"target": NEAR, "output_dir": "run"}
    assert (
        cidatf.upgrade(FROZEN, **options, **EXPORTING | {"export": False}).metrics["export"] is None
    )
    for _ in range(2):
        run = cidatf.upgrade(FROZEN, export_dir="served", **options, **EXPORTING)
        assert run.metrics["export"] == "served/1" and not Path("served/2").exists()


def test_an_export_folder_has_one_owner_and_a_path_that_loads(light_exports):
    cidatf.export(FROZEN, export_dir="served")
    with pytest.raises(InputError, match="unrelated model"):
        cidatf.export(FORMAT1 / "finetuned", export_dir="served", force=True)
    assert [path.name for path in Path("served").glob("[0-9]*")] == ["1"]
    put("served/lineage.json", "")
    with pytest.raises(InputError, match=r"lineage\.json' is damaged"):
        cidatf.export(FROZEN, export_dir="served")
    with pytest.raises(InputError, match="cannot load a model from 'v\\[2\\]'"):
        cidatf.export(FROZEN, export_dir="v[2]")
    assert ServingFolder.of(None, Lineage("v[2]", "", [])).path == Path("savedmodels/v_2_")


def test_a_full_disk_in_an_export_is_named_and_leaves_no_draft(monkeypatch):
    def write(model, folder):
        put(folder / "half")
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    monkeypatch.setattr(package, "write_saved_model", write)
    with pytest.raises(OSError, match="cannot export to 'served': No space left"):
        cidatf.export(FROZEN, export_dir="served")
    assert contents("served") == {}
