"""Disks, homes and hubs that do not work as usual, and a kill at the worst moment."""

import errno
import fcntl
import http.server
import json
import os
import shutil
import stat
import threading
from pathlib import Path

import pytest

import cidatf
from cidatf.features.hub import Snapshot
from cidatf.storage import atomic
from tests.support import QUICK
from tests.textures import textures


@pytest.mark.parametrize("home", ["/proc", None])
def test_predict_needs_no_home(photo_base, monkeypatch, home):
    def no_home():
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(Path, "home", (lambda: Path(home)) if home else no_home)
    found = cidatf.predict(photo_base, textures([2], 2)[0])
    assert found.labels == ["2", "2"] and found.to_csv("x.csv") == Path("x.csv").read_text()


@pytest.mark.parametrize("place", ["gs://bucket/a", Path("s3://bucket/a")])
@pytest.mark.parametrize("flag", ["output_dir", "export_dir"])
def test_a_bucket_is_refused(photo_base, flag, place):
    with pytest.raises(cidatf.InputError, match=f"--{flag}: .* no path on this machine"):
        cidatf.edit(photo_base, rename="0=a", **{"output_dir": "run", flag: place})
    assert not [*Path().iterdir()]


def test_a_disk_that_syncs_no_folder_will_do(monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    atomic.write_text(Path("a"), "text")
    assert Path("a").read_text() == "text"


def test_a_disk_without_locks_is_named(monkeypatch):
    def flock(*given):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.raises(OSError, match="supports no file locks"):
        atomic.write_text(Path("a"), "text")


def test_an_overwritten_run_is_whole_wherever_it_is_killed(photo_base, monkeypatch):
    cidatf.edit(photo_base, "run", rename="0=old", export=False, quiet=True)
    moments = []

    def copying(work):
        def after_a_copy(*given):
            moments.append(shutil.copytree("run", f"moment {len(moments)}"))
            return work(*given)

        return after_a_copy

    with monkeypatch.context() as patch:
        for owner, name in (os, "fsync"), (Path, "rename"), (Path, "replace"):
            patch.setattr(owner, name, copying(getattr(owner, name)))
        cidatf.edit(photo_base, "run", rename="0=new", overwrite=True, export=False, quiet=True)
    names = [cidatf.inspect(moment, quiet=True)["classes"][0] for moment in moments]
    assert names == sorted(names, reverse=True) and {*names} == {"old", "new"}
    assert all(json.loads(Path(each, "metrics.json").read_text())["classes"] for each in moments)
    between = moments[names.index("new")]
    with pytest.raises(cidatf.InputError, match="pass --overwrite"):
        cidatf.edit(photo_base, between, rename="0=old", export=False)


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_damaged_version_is_not_rolled_back_to(photo_base, light_exports, has_digests):
    (first,) = cidatf.export(photo_base, export_dir="served", quiet=True)
    cidatf.edit("served", "run", rename="0=a", quiet=True)
    (first / "saved_model.pb").write_text("broken")
    if not has_digests:
        (first / "assets/sha256.json").unlink()
    with pytest.raises(cidatf.InputError, match="'served/1' is damaged"):
        cidatf.rollback("served")
    assert cidatf.export(first, force=True, quiet=True) == [Path("served/3")]


@pytest.mark.parametrize(
    ("status", "cause"), [(403, "refuses access"), (404, "lacks the revision"), (200, "is full")]
)
def test_a_failed_download_names_its_cause(monkeypatch, request, status, cause):
    import huggingface_hub

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.end_headers()

    server = http.server.HTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    request.addfinalizer(server.shutdown)
    real, address = huggingface_hub.hf_hub_download, f"http://127.0.0.1:{server.server_port}"

    def download(*given, **options):
        if status == 200:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*given, endpoint=address, cache_dir="hub", token=False, **options)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(cidatf.InputError, match=cause):
        Snapshot.of("siglip").file("config.json")


def test_a_download_that_breaks_off_is_no_traceback(monkeypatch):
    def download(*given, **options):
        raise RuntimeError("peer closed connection")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(cidatf.InputError, match=r"broke off \(peer closed"):
        Snapshot.of("siglip").file("config.json")


def test_a_first_model_that_could_not_learn_its_source_waits(photo_base, light_exports):
    images, labels = textures([0, 0, 1, 1], 30)
    source = images, [f"{label} {row % 2}" for row, label in enumerate(labels)]
    options = QUICK | {"backbone": photo_base / "model/backbone.keras", "export": True}
    run = cidatf.train(source, "run", **options | {"effort": 0.2})
    assert run.verdict == "doubtful" and run.held and not Path("savedmodels").exists()
    assert cidatf.promote(run, force=True, quiet=True).in_service
