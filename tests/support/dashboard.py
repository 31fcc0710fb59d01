"""`headrace ui` on a free loopback port, and a headless Chromium that can reach nothing else."""

import contextlib
import http.client
import json
import shutil
import signal
import subprocess
from urllib.parse import urlencode, urlsplit


class Dashboard:
    def __init__(self, url, process):
        self.port, self.process = urlsplit(url).port, process
        self.url = f"http://127.0.0.1:{self.port}"

    def ask(self, path, headers=None, method="GET"):
        """The reply, with its body as `text`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        with contextlib.closing(connection):
            connection.request(method, path, headers=headers or {})
            reply = connection.getresponse()
            reply.text = reply.read().decode()
            return reply

    def get(self, route, status=200, **query):
        reply = self.ask(f"/api/{route}?{urlencode(query)}")
        assert reply.status == status, reply.text
        return json.loads(reply.text)

    def series(self, route, **query):
        """Once the server has read all of it, and with the curves by name."""
        while (found := self.get(route, **query))["behind"]:
            pass
        return found | {"curves": {curve["name"]: curve for curve in found["curves"]}}

    def groups(self, **query):
        """Of every page."""
        found, before = [], ""
        while before is not None:
            page = self.get("groups", before=before, **query)
            found, before = found + page["groups"], page["next"]
        return found


@contextlib.contextmanager
def showing(program, *args, **options):
    """Also checks that it ends well, which is when a sanitizer reports leaks."""
    command = [program, "ui", *map(str, args), "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            yield Dashboard(json.loads(process.stdout.readline())["url"], process)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


@contextlib.contextmanager
def chromium(width=1400, height=900):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    # With both paths given, Selenium downloads nothing.
    options.binary_location, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert options.binary_location and driver, "install chromium and chromium-driver"
    for argument in (
        "--headless",
        "--no-sandbox",  # root and containers have none
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--window-size={width},{height}",
    ):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.proxy = webdriver.Proxy({"proxyType": webdriver.common.proxy.ProxyType.DIRECT})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser
