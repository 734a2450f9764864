"""Drives a headless Chromium through its DevTools pipe, with real keys and mouse events."""

import json
import os
import select
import shutil
import subprocess
import time

PATIENCE_S = 120

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # containers seldom allow it, and only our own pages are opened
    "--no-zygote",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def find_browser():
    return next(filter(None, map(shutil.which, ["chromium-headless-shell", "chromium", "google-chrome"])), None)


class Browser:
    def __init__(self, program, folder, size=(1440, 900)):
        # Chromium reads descriptor 3 and writes 4.
        words = [
            "sh",
            "-c",
            'exec "$@" 3<&0 4>&1 >/dev/null',
            "sh",
            program,
            *FLAGS,
            f"--user-data-dir={folder}/profile",
        ]
        self.process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.downloads = folder
        self.unread = b""
        self.events = []
        self.calls = 0
        self.session = {}
        self.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ["Runtime", "Log", "Network", "Page"]:
            self.call(f"{domain}.enable")
        self.resize(*size)

    def close(self):
        self.process.stdin.close()
        try:
            self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "the browser does not answer"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "the browser has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self.receive()).get("id") != self.calls:
            self.events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline and not self.complaints(), self.complaints()
            time.sleep(0.05)

    def resize(self, width, height, scale=1):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale, mobile=False
        )

    def open(self, page):
        self.value("performance.clearMarks()")
        self.call("Page.navigate", url=page.resolve().as_uri())
        self.wait(lambda: self.value("performance.getEntriesByName('ready').length"))

    def each(self, selector, expression="e.textContent"):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def text(self, selector):
        return self.each(selector)[0]

    def box(self, selector, index=0):
        return self.each(selector, "e.getBoundingClientRect().toJSON()")[index]

    def drag(self, start, end):
        steps = [
            ("mouseMoved", start, 0),
            ("mousePressed", start, 1),
            ("mouseMoved", end, 1),
            ("mouseReleased", end, 0),
        ]
        for kind, (x, y), held in steps:
            button = "left" if held or kind == "mouseReleased" else "none"
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button=button, buttons=held, clickCount=1)

    def click(self, selector, index=0):
        box = self.box(selector, index)
        middle = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        self.drag(middle, middle)

    def press(self, *keys):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=key if len(key) == 1 else "")
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def pick(self, selector, value):
        """Sets a field, as a choice from its list or typing would."""
        events = "['input', 'change'].map(name => e.dispatchEvent(new Event(name)))"
        assert self.each(selector, f"(e.value = {json.dumps(value)}, {events}, e.value)") == [value]

    def complaints(self):
        """Exceptions, and all that was logged, which includes what the page's policy blocked."""
        kinds = {
            "Runtime.exceptionThrown",
            "Runtime.consoleAPICalled",
            "Log.entryAdded",
            "Page.javascriptDialogOpening",
        }
        return [event["params"] for event in self.events if event["method"] in kinds]

    def requests(self):
        """The addresses asked for, other than those of the pages themselves and of what they hold."""
        sent = [event["params"] for event in self.events if event["method"] == "Network.requestWillBeSent"]
        pages = {one["request"]["url"] for one in sent if one.get("type") == "Document"}
        urls = [one["request"]["url"] for one in sent]
        own = {url for url in pages if url.startswith("file:")}
        return [url for url in urls if url not in own and not url.startswith(("data:", "blob:"))]
