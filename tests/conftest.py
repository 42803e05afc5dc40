import os

# The suite runs one process a core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
    os.environ.setdefault(variable, "1")

from cidatf.runtime import start_tensorflow  # noqa: E402

start_tensorflow()

import hypothesis  # noqa: E402
import pytest  # noqa: E402

import cidatf  # noqa: E402
from tests.support import digits  # noqa: E402

hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """A source model of the digits 0 to 2."""
    folder = tmp_path_factory.mktemp("runs") / "base"
    return cidatf.train(digits("012"), folder, effort=0.4, export=False, quiet=True).output_dir
