"""Real peers, on loopback."""

import json
import shutil
import subprocess
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.appliance.service.kit import eventually, free_port

DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


def program(name):
    """The system's own: pynetdicom installs programs of the same names as dcmtk's."""
    return shutil.which(name, path="/usr/bin:/usr/sbin") or pytest.skip(f"needs {name}")


def dcmtk(name, port, *arguments, caller="CT1"):
    command = [program(name), "-aet", caller, "-aec", "CLOTWATCH", "127.0.0.1", str(port), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def self_signed(folder):
    """A key, and its certificate for 127.0.0.1."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return key, certificate


class Orthanc:
    def __init__(self, folder, dicomweb=False):
        self.port, self._http, self._config = free_port(), free_port(), folder / "orthanc.json"
        settings = {
            "StorageDirectory": str(folder / "orthanc"),
            "DicomPort": self.port,
            "HttpPort": self._http,
        }
        if dicomweb:
            if not DICOMWEB_PLUGIN.exists():
                pytest.skip("needs orthanc-dicomweb")
            settings |= {"Plugins": [str(DICOMWEB_PLUGIN)], "DicomWeb": {"Enable": True}}
        self.url = f"http://127.0.0.1:{self._http}"
        self._config.write_text(json.dumps(settings | {"RemoteAccessAllowed": False}))

    @contextmanager
    def running(self):
        with subprocess.Popen([program("Orthanc"), self._config], stderr=subprocess.DEVNULL) as process:
            try:
                eventually(lambda: self.get("system"))
                yield
            finally:
                process.terminate()

    def get(self, path):
        with suppress(OSError):
            return json.load(build_opener(ProxyHandler({})).open(f"{self.url}/{path}"))


@contextmanager
def pager(*statuses, tls=None):
    """Its URL, and the bodies that it was sent. It answers with `statuses` in turn, and then with 200."""
    heard, answers = [], iter(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(next(answers, 200))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/page", heard
        finally:
            server.shutdown()
