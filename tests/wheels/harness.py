"""What the tests of `numweld wheels` run in: the command itself, a server on loopback, and a throwaway Python."""

import os
import subprocess
import sys
import threading
import venv
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from click.testing import CliRunner

from numweld.cli.wheels import command

T4 = ("--gpu", "T4", "--torch", "2.4.0", "--cuda", "12.1")
A100 = ("--gpu", "A100", *T4[2:])


def wheels(*arguments):
    """Runs `numweld wheels` in this process. A traceback fails the test."""
    return CliRunner().invoke(command, [str(argument) for argument in arguments], catch_exceptions=False)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        reply = self.server.routes.get(self.path, (404, {}, b""))
        if isinstance(reply, list):
            reply = reply.pop(0)
        status, headers, body = reply if isinstance(reply, tuple) else (200, {}, reply)
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": "text/html", **headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder=None):
    """A server whose `.routes` map a path to a body, to (status, headers, body), or to a list of those in turn."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.routes, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        for path in filter(Path.is_file, folder.rglob("*")) if folder else ():
            route = f"/{path.relative_to(folder)}".removesuffix("index.html").replace("+", "%2B")
            server.routes[route] = path.read_bytes()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Environment:
    """A virtual environment that also sees this Python's packages (or `visible` instead), and no package index."""

    def __init__(self, folder, visible=None):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin" / "python"
        self.packages = next(folder.glob("lib/python*/site-packages"))
        entries = sys.path if visible is None else visible
        (self.packages / "outer.pth").write_text("".join(f"{os.path.abspath(entry)}\n" for entry in entries if entry))
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
        self.env.pop("PYTHONPATH", None)
        self.env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "UV_OFFLINE": "1", "UV_NO_CACHE": "1"}

    def run(self, *arguments, **env):
        command = [self.python, *map(str, arguments)]
        return subprocess.run(command, env=self.env | env, cwd=self.folder, capture_output=True, text=True, timeout=600)

    def wheels(self, *arguments, **env):
        return self.run("-m", "numweld", "wheels", *arguments, **env)

    def files(self):
        paths = (path for path in self.packages.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}
