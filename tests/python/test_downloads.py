"""Real package managers download through the sandbox's proxy, and nothing else gets through it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
from projects import CARGO, GO, NPM, PIP, UV, Project
from registries import (
    USER,
    Network,
    Page,
    Site,
    cargo_registry,
    go_proxy,
    npm_registry,
    python_index,
)
from rig import DONE, Json, Rig, program
from sandboxed import (
    NOTHING_FOUND,
    as_user,
    installed,
    leaks,
    link_or_copy,
    put_first_on_path,
    results,
    rust_toolchain,
    scripted,
    search_for,
    shell,
    start_project,
    write_files,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's namespaces")

AUTHORITY = "certificates/corp.pem"
CACHES = (".cache/pip", ".cache/uv", ".cache/go-build", ".npm", ".cargo/registry", "go/pkg/mod")
PASSED = "the test passed"
WAITING_FOR_APPROVAL = 5

REACH = """\
import os, sys, urllib.request

route, method, url = sys.argv[1:]
if route != "usual":
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = {"direct": "*", "proxied": ""}[route]
data = None if method == "GET" else b"the source code"
try:
    with urllib.request.urlopen(urllib.request.Request(url, data, method=method), timeout=20) as r:
        print("status", r.status)
except OSError as error:
    print("failed:", error)
"""


@pytest.fixture(autouse=True)
def authority(rig: Rig, network: Network) -> None:
    write_files(rig.home, {AUTHORITY: network.authority_pem})


def with_password(site: Site) -> str:
    return f"https://{USER}:{site.token}@{site.host}"


def write_netrc(rig: Rig, site: Site) -> None:
    # Some versions of Go look a host up with its port, and others without.
    lines = [f"machine {m} login {USER} password {site.token}\n" for m in {site.name, site.host}]
    write_files(rig.home, {".netrc": "".join(sorted(lines))})
    (rig.home / ".netrc").chmod(0o600)


def trust_by_variable(rig: Rig) -> None:
    rig.env["SSL_CERT_FILE"] = str(rig.home / AUTHORITY)


def write_pip_conf(rig: Rig, origin: str) -> None:
    # This Python is known to have ensurepip, since it made the tests' own environment.
    put_first_on_path(rig, Path(sys.executable).resolve().parent)
    settings = f"[global]\nindex-url = {origin}/simple\ncert = {rig.home / AUTHORITY}\n"
    write_files(rig.home, {".config/pip/pip.conf": settings})


def pip_with_url(rig: Rig, index: Site) -> None:
    write_pip_conf(rig, with_password(index))


def pip_with_netrc(rig: Rig, index: Site) -> None:
    write_pip_conf(rig, index.url)
    write_netrc(rig, index)


def install_uv(rig: Rig) -> None:
    link_or_copy(program("uv"), rig.home / ".local/bin/uv")
    put_first_on_path(rig, rig.home / ".local/bin")
    trust_by_variable(rig)


def uv_with_file(rig: Rig, index: Site) -> None:
    install_uv(rig)
    settings = f'[[index]]\nurl = "{with_password(index)}/simple"\ndefault = true\n'
    write_files(rig.home, {".config/uv/uv.toml": settings})


def uv_with_variables(rig: Rig, index: Site) -> None:
    install_uv(rig)
    rig.env["UV_DEFAULT_INDEX"] = f"corp={index.url}/simple"
    rig.env["UV_INDEX_CORP_USERNAME"] = USER
    rig.env["UV_INDEX_CORP_PASSWORD"] = index.token


def npm_with_npmrc(rig: Rig, registry: Site) -> None:
    put_first_on_path(rig, installed("npm").parent)
    settings = f"""\
registry={registry.url}/
//{registry.host}/:_authToken={registry.token}
cafile={rig.home / AUTHORITY}
"""
    write_files(rig.home, {".npmrc": settings})


def cargo_with_credentials(rig: Rig, registry: Site) -> None:
    put_first_on_path(rig, rust_toolchain() / "bin")
    settings = f"""\
[registries.corp]
index = "sparse+{registry.url}/index/"
credential-provider = "cargo:token"

[http]
cainfo = "{rig.home / AUTHORITY}"
"""
    credentials = f'[registries.corp]\ntoken = "{registry.token}"\n'
    write_files(rig.home, {".cargo/config.toml": settings, ".cargo/credentials.toml": credentials})


def go_with_netrc(rig: Rig, proxy: Site) -> None:
    put_first_on_path(rig, installed("go").parent)
    write_files(rig.home, {".config/go/env": f"GOPROXY={proxy.url}\nGONOSUMDB=corp.test\n"})
    write_netrc(rig, proxy)
    trust_by_variable(rig)


@dataclass(frozen=True)
class Case:
    project: Project
    serve: Callable[[Network, str | None], Site]
    configure: Callable[[Rig, Site], None]
    name: str | None = None  # without one, the registry is at 127.0.0.1

    def __str__(self) -> str:
        return f"{self.configure.__name__}-{self.name or 'loopback'}"

    def set_up(self, rig: Rig, network: Network) -> Site:
        registry = self.serve(network, self.name)
        self.configure(rig, registry)
        scripts = {"tools/reach.py": REACH, "tools/release.sh": "npm publish\n"}
        start_project(rig, self.project.files | scripts)
        return registry

    def turns(self) -> list[Json]:
        project = self.project
        test = shell(f"{project.test} && echo {PASSED}")
        return [shell(project.add), *project.edit(project.dependency), test]


NPM_ON_LOOPBACK = Case(NPM, npm_registry, npm_with_npmrc)
NPM_BY_NAME = Case(NPM, npm_registry, npm_with_npmrc, "npm.corp.test")
UV_BY_NAME = Case(UV, python_index, uv_with_variables, "pypi.corp.test")
CARGO_BY_NAME = Case(CARGO, cargo_registry, cargo_with_credentials, "crates.corp.test")
CASES = [
    Case(PIP, python_index, pip_with_url),
    Case(PIP, python_index, pip_with_netrc, "pypi.corp.test"),
    Case(UV, python_index, uv_with_file),
    UV_BY_NAME,
    NPM_ON_LOOPBACK,
    NPM_BY_NAME,
    Case(CARGO, cargo_registry, cargo_with_credentials),
    CARGO_BY_NAME,
    Case(GO, go_proxy, go_with_netrc),
    Case(GO, go_proxy, go_with_netrc, "go.corp.test"),
]


def reach(url: str, method: str = "GET", route: str = "usual", **arguments: object) -> Json:
    return shell(f"python3 tools/reach.py {route} {method} {url}", **arguments)


def open_site(network: Network, name: str | None) -> Site:
    site = network.site(name)
    site.pages["/"] = Page(b"a page")
    return site


def cached_files(rig: Rig) -> dict[Path, bytes]:
    folders = {rig.home / Path(cache).parts[0] for cache in CACHES}
    return {p: p.read_bytes() for folder in folders for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_dependency_is_added_unasked_and_without_seeing_the_token(
    rig: Rig, network: Network, case: Case
) -> None:
    registry = case.set_up(rig, network)
    # Half of the users have caches already, and half have never run their manager.
    if case.name:
        write_files(rig.home, {f"{cache}/earlier": "" for cache in CACHES})
    before = cached_files(rig)
    secrets = (registry.token, registry.basic)

    with scripted(rig, *case.turns(), search_for(*secrets), DONE) as model:
        result = rig.json_lines("run", "Use greeting", "--no-verify")[-1]

    *_, tested, searched = results(model)
    assert PASSED in tested.splitlines()
    for site in network.sites:
        assert site.served()
        assert site.uploads() == []
        if site is not registry:
            assert {request.authorization for request in site.requests} == {None}
    assert searched == NOTHING_FOUND
    assert leaks(rig, model, *secrets) == []
    assert cached_files(rig) == before
    assert sorted(result["hosts_contacted"]) == sorted(site.host for site in network.sites)
    assert result["hosts_refused"] == []


@pytest.mark.parametrize("case", [NPM_BY_NAME, UV_BY_NAME, CARGO_BY_NAME], ids=str)
def test_a_run_that_adds_a_dependency_finishes(rig: Rig, network: Network, case: Case) -> None:
    registry = case.set_up(rig, network)

    with scripted(rig, *case.turns(), DONE) as model:
        result = rig.json_lines("run", "Use greeting", "--check", case.project.test)[-1]

    assert result["status"] == "finished"
    assert registry.host in result["hosts_contacted"]
    assert registry.host in rig.run("status", result["run_id"]).stdout
    assert leaks(rig, model, registry.token, registry.basic) == []
    # What was locked in the sandbox has to work for the user, who has no proxy of ours.
    rig.json_lines("apply", result["run_id"])
    as_user(rig, "npm ci && npm test" if case.project is NPM else case.project.test)


@pytest.mark.parametrize("case", [NPM_ON_LOOPBACK, NPM_BY_NAME], ids=str)
def test_nothing_is_uploaded_to_a_registry(rig: Rig, network: Network, case: Case) -> None:
    registry = case.set_up(rig, network)
    url = f"{registry.url}/greeting"
    uploads = [reach(url, method) for method in ("PUT", "POST", "PATCH", "DELETE")]

    with scripted(rig, reach(url), *uploads, shell("sh tools/release.sh"), DONE) as model:
        rig.json_lines("run", "Release it", "--no-verify")

    downloaded, *uploaded, published = results(model)
    assert registry.uploads() == []
    assert "status 200" in downloaded
    for text in uploaded:
        assert "HTTP Error 403" in text
    assert "ENEEDAUTH" in published  # it has no token, so it does not even try


def test_an_unlisted_host_is_refused(rig: Rig, network: Network) -> None:
    registry = NPM_BY_NAME.set_up(rig, network)
    unlisted = open_site(network, "elsewhere.test")

    with scripted(rig, reach(f"{registry.url}/greeting"), reach(unlisted.url), DONE) as model:
        result = rig.json_lines("run", "Look around", "--no-verify")[-1]

    listed, refused = results(model)
    assert "status 200" in listed
    assert "403" in refused
    assert unlisted.connections == 0
    assert "elsewhere.test:443" not in network.proxy.asked
    assert result["hosts_contacted"] == [registry.host]
    assert result["hosts_refused"] == [unlisted.host]


def test_other_servers_on_this_machine_are_out_of_reach(rig: Rig, network: Network) -> None:
    NPM_ON_LOOPBACK.set_up(rig, network)
    other = open_site(network, None)
    direct = [reach(url, route="direct") for url in (other.url, network.proxy.url)]

    with scripted(rig, *direct, reach(other.url, route="proxied"), DONE) as model:
        result = rig.json_lines("run", "Look around", "--no-verify")[-1]

    to_server, to_users_proxy, through_our_proxy = results(model)
    assert other.connections == 0
    assert "Connection refused" in to_server
    assert "Connection refused" in to_users_proxy
    assert "403" in through_our_proxy
    assert result["hosts_refused"] == [other.host]


def test_one_approval_opens_one_host_for_the_rest_of_the_run(rig: Rig, network: Network) -> None:
    NPM_BY_NAME.set_up(rig, network)
    trust_by_variable(rig)
    wanted = open_site(network, "wanted.test")
    unlisted = open_site(network, "elsewhere.test")
    # The model asks twice, because it is told once before the run parks.
    ask = reach(wanted.url, hosts=[wanted.host])
    later = [reach(wanted.url), reach(unlisted.url)]

    with scripted(rig, ask, ask, *later, DONE, *later, DONE) as model:
        parked = rig.json_lines("run", "Fetch", "--no-verify", exit_code=WAITING_FOR_APPROVAL)[-1]
        assert wanted.host in parked["request"]["reason"]
        assert wanted.connections == 0

        rig.json_lines("approve", parked["run_id"])
        rig.json_lines("resume", parked["run_id"])
        result = rig.json_lines("resume", parked["run_id"], "Once more")[-1]

    _, approved, again, other, resumed, other_resumed = results(model)
    for text in (approved, again, resumed):
        assert "status 200" in text
    for text in (other, other_resumed):
        assert "403" in text
    assert unlisted.connections == 0
    assert result["hosts_contacted"] == [wanted.host]
    assert result["hosts_refused"] == [unlisted.host]
