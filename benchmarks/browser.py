"""Drives Chromium through its DevTools pipe, so that keys arrive as a person's do."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SWITCHES = """headless disable-gpu disable-quic no-first-run disable-sync
    disable-background-networking disable-component-update remote-debugging-pipe"""


class Browser:
    def __init__(self, folder: Path, width: int = 1366, height: int = 650) -> None:
        (theirs_in, self._to), (self._from, theirs_out) = os.pipe(), os.pipe()
        # Chromium reads descriptor 3, and writes to 4.
        start = ["bash", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null', "-"]
        start += [*(f"--{switch}" for switch in _SWITCHES.split()), f"--user-data-dir={folder}"]
        start += ["--no-sandbox"] * (os.geteuid() == 0)
        self._process = subprocess.Popen(
            start, stdin=theirs_in, stdout=theirs_out, stderr=subprocess.DEVNULL
        )
        os.close(theirs_in)
        os.close(theirs_out)
        self._unread, self._count = b"", 0
        self._session: dict[str, str] = {}
        self.errors: list[Any] = []
        self.downloads = folder / "downloads"
        self.send("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads))
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        self.send("Runtime.enable"), self.send("Page.enable")
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)

    def _until(self, is_awaited: Callable[[Any], bool]) -> Any:
        while True:
            while b"\0" not in self._unread:
                more = os.read(self._from, 1 << 20)
                assert more, "Chromium has gone"
                self._unread += more
            text, _, self._unread = self._unread.partition(b"\0")
            if (message := json.loads(text)).get("method") == "Runtime.exceptionThrown":
                self.errors.append(message["params"])
            if is_awaited(message):
                return message

    def send(self, method: str, **params: Any) -> Any:
        self._count += 1
        request = {"id": self._count, "method": method, "params": params, **self._session}
        os.write(self._to, json.dumps(request).encode() + b"\0")
        return self._until(lambda message: message.get("id") == self._count)["result"]

    def open(self, page: Path) -> None:
        self.send("Page.navigate", url=page.absolute().as_uri())
        self._until(lambda message: message.get("method") == "Page.loadEventFired")

    def reload(self) -> None:
        self.send("Page.reload")
        self._until(lambda message: message.get("method") == "Page.loadEventFired")

    def value(self, expression: str) -> Any:
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer["result"].get("value")

    def press(self, *keys: str, **options: Any) -> None:
        for key in keys:
            text = {"text": key} if len(key) == 1 else {}
            self.send("Input.dispatchKeyEvent", type="keyDown", key=key, **text, **options)
            self.send("Input.dispatchKeyEvent", type="keyUp", key=key)

    def downloaded(self, name: str) -> Path:
        for _ in range(600):
            if (self.downloads / name).is_file():
                return self.downloads / name
            time.sleep(0.05)
        raise AssertionError(f"{name} was not downloaded")

    def close(self) -> None:
        os.close(self._to)
        os.close(self._from)
        self._process.terminate()
        self._process.wait()
