"""Progress bars, TensorBoard logs and checkpoints for a run's stages."""

import json
import re
import zipfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from cidatf.commands.run_folder import RunFolder
from cidatf.errors import warn
from cidatf.learn.training.stages import History, Monitor, Stage
from cidatf.progress import bar
from cidatf.storage.atomic import replacing


class _Tick(keras.callbacks.Callback):
    def __init__(self, bar: tqdm) -> None:
        super().__init__()
        self.bar = bar

    def on_train_batch_end(self, batch: int, logs: dict[str, float] | None = None) -> None:
        self.bar.update()


class Progress(Monitor):
    """Shows each stage, and writes nothing."""

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet

    def say(self, message: str) -> None:
        if not self.quiet:
            print(message, flush=True)

    def callbacks(self, stage: Stage, epochs_done: int) -> list[keras.callbacks.Callback]:
        done, total = epochs_done * stage.schedule.rounds, stage.schedule.total
        self._bar = bar(stage.name, total, done, self.quiet or done == total)
        return [_Tick(self._bar)]

    def end(self) -> None:
        self._bar.close()


class RunMonitor(Progress):
    """Keeps checkpoints and logs too. Of several workers, one `writes` and all read."""

    def __init__(self, folder: RunFolder, quiet: bool, writes: bool) -> None:
        super().__init__(quiet)
        self.checkpoints, self.logs, self.writes = folder.checkpoints, folder.logs, writes

    def restore(self, stage: Stage) -> History:
        if not self._checkpoint(stage).is_file():
            return []
        try:
            with np.load(self._checkpoint(stage)) as archive:
                arrays = [archive[f"arr_{index}"] for index in range(len(archive) - 1)]
                history = json.loads(str(archive["history"]))
            if [array.shape for array in arrays] != [tuple(v.shape) for v in stage.state]:
                raise ValueError("it is of other networks")
        except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
            warn(f"cannot use {str(self._checkpoint(stage))!r} ({error}), so its stage starts anew")
            return []
        for variable, array in zip(stage.state, arrays, strict=True):
            variable.assign(array)
        return history

    def save(self, stage: Stage, history: History) -> None:
        if not self.writes:
            return
        with replacing(self._checkpoint(stage)) as draft:
            np.savez(draft, *[v.numpy() for v in stage.state], history=json.dumps(history))
        try:
            writer = tf.summary.create_file_writer(str(self.logs))
            with writer.as_default(step=len(history)):
                for name, value in history[-1].items():
                    tf.summary.scalar(f"{_slug(stage)}/{name}", value)
            writer.close()
        except tf.errors.OpError as error:
            raise OSError(f"cannot write to {str(self.logs)!r}: {error.message[-200:]}") from error

    def _checkpoint(self, stage: Stage) -> Path:
        return self.checkpoints / f"{_slug(stage)}.npz"


def _slug(stage: Stage) -> str:
    return re.sub(r"\W+", "_", stage.name)
