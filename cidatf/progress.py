"""The progress bar of every long step."""

import sys

from tqdm import tqdm


def bar(name: str, total: int, done: int, quiet: bool) -> tqdm:
    return tqdm(
        desc=f"{name:<22}",
        total=total,
        initial=done,
        bar_format="{desc} {percentage:3.0f}%|{bar:20}| {elapsed} done, {remaining} left",
        # A log file gets a line now and then, not a flood.
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        smoothing=0.02,
        disable=quiet,
    )
