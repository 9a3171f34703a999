"""Headless Chromium, driven by the DevTools protocol over pipes, so that its input is real."""

import json
import os
import select
import subprocess
from contextlib import contextmanager

from stored_results import make_chromium_command

TIMEOUT_SECONDS = 60


class Tab:
    def __init__(self, process):
        self.process, self.buffer, self.message_id, self.session = process, b"", 0, {}
        self.events = []
        target = self.call_method("Target.createTarget", url="about:blank")
        self.session = self.call_method("Target.attachToTarget", flatten=True, **target)
        self.call_method("Page.enable")
        self.call_method("Runtime.enable")

    def read_message(self):
        while b"\0" not in self.buffer:
            assert select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0], "timeout"
            chunk = os.read(self.process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium exited"
            self.buffer += chunk
        text, _, self.buffer = self.buffer.partition(b"\0")
        message = json.loads(text)
        self.events.append(message.get("method"))
        return message

    def call_method(self, method, **params):
        self.message_id += 1
        request = {"id": self.message_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.read_message()).get("id") != self.message_id:
            pass
        assert "error" not in message, message
        return message["result"]

    def evaluate_script(self, expression):
        reply = self.call_method(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def open_page(self, path, width, is_phone):
        self.is_phone, self.events = is_phone, []
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": is_phone}
        self.call_method("Emulation.setDeviceMetricsOverride", **metrics)
        self.call_method("Emulation.setTouchEmulationEnabled", enabled=is_phone)
        self.call_method("Page.navigate", url=path.resolve().as_uri())
        while "Page.loadEventFired" not in self.events:
            self.read_message()

    def scroll_to_element(self, selector):
        """Return the element's bounding box in the viewport."""
        return self.evaluate_script(
            f"(element => (element.scrollIntoView(), element.getBoundingClientRect().toJSON()))"
            f"(document.querySelector({json.dumps(selector)}))"
        )

    def move_pointer(self, x, y, click=False):
        """Tap the position on a phone, and otherwise move the mouse there."""
        position = {"x": x, "y": y}
        if self.is_phone:
            self.call_method("Input.dispatchTouchEvent", type="touchStart", touchPoints=[position])
            self.call_method("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        else:
            self.call_method("Input.dispatchMouseEvent", type="mouseMoved", **position)
            for kind in ["mousePressed", "mouseReleased"] * click:
                button = {"button": "left", "clickCount": 1}
                self.call_method("Input.dispatchMouseEvent", type=kind, **position, **button)
        self.evaluate_script("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")


@contextmanager
def open_tab():
    # Chromium reads the protocol from descriptor 3, and writes it to descriptor 4.
    redirection = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    command = [*redirection, *make_chromium_command("--remote-debugging-pipe")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
