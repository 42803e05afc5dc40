import gc
import os
import shutil
from pathlib import Path

# The suite runs one process a core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
    os.environ.setdefault(variable, "1")

# Tracing makes millions of objects, and collecting them so often takes a twentieth of the time.
gc.set_threshold(100_000, 20, 100)

# Each test has a cache of its own, but downloads are shared.
os.environ.setdefault(
    "HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface"))
)

from cidatf.runtime import start_tensorflow  # noqa: E402

start_tensorflow()

import filelock  # noqa: E402
import hypothesis  # noqa: E402
import pytest  # noqa: E402

import cidatf  # noqa: E402
from cidatf.service.formats import package  # noqa: E402
from cidatf.storage import atomic  # noqa: E402
from tests.support import QUICK, digits  # noqa: E402
from tests.textures import backbone, textures  # noqa: E402

hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def brief_timings(monkeypatch):
    monkeypatch.setattr("cidatf.service.formats.runtimes._TIMED_SECONDS", 0.001)


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """A source model of the digits 0 to 2. One worker trains it, and each gets a copy."""
    own = tmp_path_factory.getbasetemp()
    shared = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "base"
    with filelock.FileLock(f"{shared}.lock"):
        cidatf.train(digits("012"), shared, **QUICK | {"effort": 0.4})
        return shutil.copytree(shared, tmp_path_factory.mktemp("runs") / "base")


@pytest.fixture(scope="session")
def photo_base(tmp_path_factory):
    """A source model of the textures 0 to 3, on a frozen backbone."""
    folder = tmp_path_factory.mktemp("runs")
    backbone().save(folder / "own.keras")
    options = QUICK | {"backbone": folder / "own.keras", "cache_dir": folder, "effort": 0.2}
    return cidatf.train(textures(range(4), 20), folder / "photos", **options).output_dir


@pytest.fixture
def light_exports(monkeypatch):
    """Exports with no network in them, for tests of the serving folder."""

    def write(model, folder):
        atomic.write_text(folder / "saved_model.pb", "")

    monkeypatch.setattr(package, "write_saved_model", write)
    monkeypatch.setattr("cidatf.commands.export.runner", lambda kind, export: len)
