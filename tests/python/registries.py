"""Package registries on loopback over TLS, and a forward proxy that stands for the user's own.

    with Network() as network:
        registry = npm_registry(network, "npm.corp.test")

A server with a name is reached through the proxy, which knows no other names and resolves none.
One without is reached at 127.0.0.1. Each registry has one package, whose `text` is GREETING.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import json
import secrets
import select
import socket
import ssl
import tarfile
import threading
import zipfile
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import trustme

GREETING = "hello from the registry"
USER = "ada"
GO_MODULE = "corp.test/greeting"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    authorization: str | None
    status: int


@dataclass(frozen=True)
class Page:
    body: bytes
    kind: str = "application/octet-stream"


class Site(ThreadingHTTPServer):
    """Serves `pages`, accepts any upload, and records both. With a `scheme`, it demands a token."""

    def __init__(self, authority: trustme.CA, name: str | None, scheme: str | None) -> None:
        super().__init__(("127.0.0.1", 0), _SiteHandler)
        self.name = name or "127.0.0.1"
        self.host = name or f"127.0.0.1:{self.server_port}"
        self.url = f"https://{self.host}"
        # Of no known shape, so that redaction cannot hide a leak.
        self.token = f"fake{secrets.token_hex(12)}"
        self.basic = base64.b64encode(f"{USER}:{self.token}".encode()).decode()
        headers = {"basic": f"Basic {self.basic}", "bearer": f"Bearer {self.token}"}
        self.authorization = (headers | {"bare": self.token})[scheme] if scheme else None
        self.pages: dict[str, Page] = {}
        self.requests: list[Request] = []
        self.connections = 0
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(self.name).configure_cert(self._tls)

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.connections += 1
        with contextlib.suppress(OSError), self._tls.wrap_socket(request, server_side=True) as tls:
            super().finish_request(tls, client_address)

    def served(self) -> list[str]:
        return [request.path for request in self.requests if request.status == 200]

    def uploads(self) -> list[Request]:
        return [request for request in self.requests if request.method not in ("GET", "HEAD")]


class _SiteHandler(BaseHTTPRequestHandler):
    server: Site
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        authorization = self.headers.get("Authorization")
        page = Page(b"")
        if self.server.authorization not in (None, authorization):
            status = 401
        elif self.command not in ("GET", "HEAD"):
            status, page = 201, _json({})
        elif self.path in self.server.pages:
            status, page = 200, self.server.pages[self.path]
        else:
            status = 404
        self.server.requests.append(Request(self.command, self.path, authorization, status))
        self.send_response(status)
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="registry"')
        self.send_header("Content-Type", page.kind)
        self.send_header("Content-Length", str(len(page.body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(page.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class ForwardProxy(ThreadingHTTPServer):
    """Tunnels to the loopback port that `ports` has for a "name:port", and refuses the rest."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ports: dict[str, int] = {}
        self.asked: list[str] = []


class _ProxyHandler(BaseHTTPRequestHandler):
    server: ForwardProxy
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Either end may hang up at any time.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_CONNECT(self) -> None:
        self.server.asked.append(self.path)
        port = self.server.ports.get(self.path)
        if port is None:
            self.send_error(502)
            return
        with socket.create_connection(("127.0.0.1", port)) as site:
            self.send_response(200)
            self.end_headers()
            other = {self.connection: site, site: self.connection}
            while True:
                for source in select.select(list(other), [], [])[0]:
                    data = source.recv(65536)
                    if not data:
                        return
                    other[source].sendall(data)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class Network:
    """Its servers run inside a `with` block. `env` sends all but loopback to its proxy."""

    def __init__(self) -> None:
        self._authority = trustme.CA()
        self._stack = contextlib.ExitStack()
        self.authority_pem = self._authority.cert_pem.bytes().decode()
        self.sites: list[Site] = []
        self.proxy = ForwardProxy()
        self.env = {
            "HTTP_PROXY": self.proxy.url,
            "HTTPS_PROXY": self.proxy.url,
            "NO_PROXY": "127.0.0.1,localhost",
        }

    def __enter__(self) -> Self:
        self._start(self.proxy)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def site(self, name: str | None = None, scheme: str | None = None) -> Site:
        site = Site(self._authority, name, scheme)
        if name:
            self.proxy.ports[f"{name}:443"] = site.server_port
        self.sites.append(site)
        self._start(site)
        return site

    def _start(self, server: ThreadingHTTPServer) -> None:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self._stack.callback(server.server_close)
        self._stack.callback(server.shutdown)


def python_index(network: Network, name: str | None) -> Site:
    """At /simple/. One with a name keeps its files on a second, open host, as PyPI does."""
    index = network.site(name, "basic")
    files = network.site("files.cdn.test") if name else index
    links = ""
    # Every mirror of PyPI has pip, so a client may look there to learn where the files are.
    for project in ("greeting", "pip"):
        file = f"{project}-1.0.0-py3-none-any.whl"
        wheel = _wheel(project)
        files.pages[f"/packages/{file}"] = Page(wheel)
        target = f"{files.url}/packages/{file}#sha256={hashlib.sha256(wheel).hexdigest()}"
        index.pages[f"/simple/{project}/"] = _html(f'<a href="{target}">{file}</a>')
        links += f'<a href="{project}/">{project}</a>'
    index.pages["/simple/"] = _html(links)
    return index


def npm_registry(network: Network, name: str | None) -> Site:
    registry = network.site(name, "bearer")
    manifest = {"name": "greeting", "version": "1.0.0"}
    source = f"exports.text = '{GREETING}'\n"
    tarball = _tar({"package/package.json": json.dumps(manifest), "package/index.js": source})
    path = "/greeting/-/greeting-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    version = manifest | {"dist": {"tarball": registry.url + path, "integrity": f"sha512-{digest}"}}
    registry.pages[path] = Page(tarball)
    registry.pages["/greeting"] = _json(
        {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    )
    return registry


def cargo_registry(network: Network, name: str | None) -> Site:
    """A sparse index at /index/."""
    registry = network.site(name, "bare")
    manifest = '[package]\nname = "greeting"\nversion = "1.0.0"\nedition = "2021"\n'
    source = f'pub fn text() -> &\'static str {{ "{GREETING}" }}\n'
    crate = _tar({"greeting-1.0.0/Cargo.toml": manifest, "greeting-1.0.0/src/lib.rs": source})
    checksum = hashlib.sha256(crate).hexdigest()
    registry.pages["/crates/greeting/1.0.0/download"] = Page(crate)
    registry.pages["/index/config.json"] = _json(
        {"dl": f"{registry.url}/crates", "api": registry.url, "auth-required": True}
    )
    registry.pages["/index/gr/ee/greeting"] = _json(
        {"name": "greeting", "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}}
    )
    return registry


def go_proxy(network: Network, name: str | None) -> Site:
    proxy = network.site(name, "basic")
    manifest = f"module {GO_MODULE}\n\ngo 1.19\n"
    source = f'package greeting\n\nconst Text = "{GREETING}"\n'
    root = f"{GO_MODULE}@v1.0.0"
    versions = f"/{GO_MODULE}/@v"
    proxy.pages[f"{versions}/list"] = Page(b"v1.0.0\n", "text/plain")
    proxy.pages[f"{versions}/v1.0.0.info"] = _json({"Version": "v1.0.0"})
    proxy.pages[f"{versions}/v1.0.0.mod"] = Page(manifest.encode(), "text/plain")
    proxy.pages[f"{versions}/v1.0.0.zip"] = Page(
        _zip({f"{root}/go.mod": manifest, f"{root}/greeting.go": source})
    )
    return proxy


def _wheel(project: str) -> bytes:
    info = f"{project}-1.0.0.dist-info"
    files = {
        f"{project}.py": f"text = {GREETING!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {project}\nVersion: 1.0.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    return _zip(files | {f"{info}/RECORD": record})


def _html(body: str) -> Page:
    return Page(f"<!DOCTYPE html><html><body>{body}</body></html>".encode(), "text/html")


def _json(value: object) -> Page:
    return Page(json.dumps(value).encode(), "application/json")


def _zip(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return buffer.getvalue()


def _tar(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()
