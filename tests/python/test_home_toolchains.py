"""Toolchains in the home folder build and test in the sandbox, and what lies beside them is unseen.

No manager can download here, so each is given a build that scripts/tools has installed.
"""

from __future__ import annotations

import json
import os
import platform
import secrets
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
from projects import CARGO, NPM, PIP, UV, Project
from registries import GREETING
from rig import DONE, Rig, missing, program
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

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's namespaces"),
    # Its proxy refuses a manager that looks for updates.
    pytest.mark.usefixtures("network"),
]

SECRET_FILES = (
    "code/other/settings.py",
    ".local/share/other-app/session",
    ".local/share/uv/credentials/credentials.toml",
    ".local/state/other-app/history",
    ".config/other-app/settings.toml",
    ".cargo/credentials.toml",
    "toolchains/notes.txt",
)


def conda_build(package: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "codeagent-dev"
    builds = sorted(cache.glob(f"{package}-[0-9]*"))
    if not builds:
        missing(f"conda-forge's {package} is not installed; run scripts/test")
    return builds[-1]


def conda_version(package: str) -> str:
    record = next(conda_build(package).glob(f"conda-meta/{package}-[0-9]*.json"))
    return str(json.loads(record.read_text())["version"])


def install(source: Path, prefix: Path, folders: tuple[str, ...] = ("bin", "lib")) -> Path:
    for folder in folders:
        shutil.copytree(source / folder, prefix / folder, symlinks=True, copy_function=link_or_copy)
    return prefix


def install_rustup(rig: Rig) -> None:
    installer = rig.home.parent / "rustup-init"
    shutil.copy(installed("rustup"), installer)
    as_user(rig, f"{installer} -y --no-modify-path --default-toolchain none")
    put_first_on_path(rig, rig.home / ".cargo/bin")


def rustup(rig: Rig) -> Path:
    install_rustup(rig)
    prefix = install(rust_toolchain(), rig.home / ".rustup/toolchains/pinned")
    as_user(rig, "rustup default pinned")
    return prefix


def rustup_link(rig: Rig) -> Path:
    install_rustup(rig)
    prefix = install(rust_toolchain(), rig.home / "toolchains/rust")
    as_user(rig, f"rustup toolchain link mine {prefix}; rustup default mine")
    return prefix


def pyenv(rig: Rig) -> Path:
    checkout = installed("pyenv").resolve().parents[1]
    root = install(checkout, rig.home / ".pyenv", ("bin", "libexec", "pyenv.d"))
    version = conda_version("python")
    prefix = install(conda_build("python"), root / "versions" / version)
    rig.env["PYENV_ROOT"] = str(root)
    put_first_on_path(rig, root / "shims", root / "bin")
    as_user(rig, f"pyenv global {version}; pyenv rehash")
    return prefix


def uv(rig: Rig) -> Path:
    link_or_copy(program("uv"), rig.home / ".local/bin/uv")
    put_first_on_path(rig, rig.home / ".local/bin")
    name = f"cpython-{conda_version('python')}-linux-{platform.machine()}-gnu"
    prefix = install(conda_build("python"), rig.home / ".local/share/uv/python" / name)
    as_user(rig, "uv sync --offline --managed-python")
    return prefix


def conda(rig: Rig) -> Path:
    link_or_copy(installed("micromamba"), rig.home / ".local/bin/micromamba")
    put_first_on_path(rig, rig.home / ".local/bin")
    rig.env["MAMBA_ROOT_PREFIX"] = str(rig.home / "micromamba")
    build = conda_build("python")
    records = [json.loads(path.read_text()) for path in build.glob("conda-meta/*.json")]
    packages = rig.home.parent / "packages.txt"
    packages.write_text("\n".join(["@EXPLICIT", *(record["url"] for record in records)]))
    create = f"micromamba create -y --offline --no-pyc --name work --file {packages}"
    as_user(rig, f"CONDA_PKGS_DIRS={build.parent}/mamba/pkgs {create}")
    activate = 'eval "$(micromamba shell activate --shell bash work)"'
    for variable in as_user(rig, f"{activate}; env -0").split("\0"):
        name, _, value = variable.partition("=")
        if name == "PATH" or name.startswith("CONDA_"):
            rig.env[name] = value
    return rig.home / "micromamba/envs/work"


def install_mise(rig: Rig) -> None:
    # This build needs the libraries beside it.
    prefix = install(conda_build("mise"), rig.home / ".local/opt/mise")
    (rig.home / ".local/bin").mkdir()
    (rig.home / ".local/bin/mise").symlink_to(prefix / "bin/mise")
    put_first_on_path(rig, rig.home / ".local/share/mise/shims", rig.home / ".local/bin")


def mise(rig: Rig) -> Path:
    install_mise(rig)
    version = conda_version("nodejs")
    prefix = install(conda_build("nodejs"), rig.home / ".local/share/mise/installs/node" / version)
    as_user(rig, f"export MISE_OFFLINE=1; mise use --global node@{version}; mise reshim")
    return prefix


def mise_link(rig: Rig) -> Path:
    install_mise(rig)
    version = conda_version("python")
    prefix = install(conda_build("python"), rig.home / "toolchains/python")
    # Settings with variables are read only where they are trusted.
    write_files(rig.repo, {"mise.toml": f'[tools]\npython = "{version}"\n[env]\nSTAGE = "test"\n'})
    link = f"mise link python@{version} {prefix}"
    as_user(rig, f"export MISE_OFFLINE=1; mise trust; {link}; mise reshim")
    return prefix


def nvm(rig: Rig) -> Path:
    version = f"v{conda_version('nodejs')}"
    prefix = install(conda_build("nodejs"), rig.home / ".nvm/versions/node" / version)
    write_files(rig.home, {".nvm/alias/default": f"{version}\n"})
    rig.env |= {"NVM_DIR": str(rig.home / ".nvm"), "NVM_BIN": str(prefix / "bin")}
    put_first_on_path(rig, prefix / "bin")
    return prefix


@dataclass(frozen=True)
class Use:
    project: Project
    fix: str
    where: str  # prints the real path of the toolchain, since the system has one too
    build: str
    test: str


RUST = Use(CARGO, f'"{GREETING}"', 'realpath "$(rustc --print sysroot)"', "cargo build", CARGO.test)
NODE = Use(
    NPM,
    f'"{GREETING}"',
    "node -p \"path.resolve(process.execPath, '../..')\"",
    "npm pack --dry-run",
    NPM.test,
)
PYTHON = Use(
    PIP,
    f'return "{GREETING}"',
    "python -c 'import os, sqlite3, ssl, sys; print(os.path.realpath(sys.base_prefix))'",
    "python -m compileall app.py",
    "python -m unittest",
)
UV_RUN = Use(UV, PYTHON.fix, f"uv run {PYTHON.where}", f"uv run {PYTHON.build}", UV.test)
USES: dict[Callable[[Rig], Path], Use] = {
    rustup: RUST,
    rustup_link: RUST,
    pyenv: PYTHON,
    uv: UV_RUN,
    conda: PYTHON,
    mise: NODE,
    mise_link: PYTHON,
    nvm: NODE,
}


@pytest.mark.parametrize("lay_out", USES)
def test_a_toolchain_works_and_its_neighbours_stay_unseen(
    rig: Rig, lay_out: Callable[[Rig], Path]
) -> None:
    use = USES[lay_out]
    start_project(rig, use.project.files)
    prefix = lay_out(rig)
    assert as_user(rig, use.where).strip() == str(prefix), "the layout is broken without a sandbox"
    secret = f"fake{secrets.token_hex(12)}"
    write_files(rig.home, dict.fromkeys(SECRET_FILES, f'[registry]\ntoken = "{secret}"\n'))
    build = shell(f"{use.build} && {use.test} && echo built and tested")
    turns = [shell(use.where), *use.project.edit(use.fix), build, search_for(secret), DONE]

    with scripted(rig, *turns) as model:
        result = rig.json_lines("run", "Mend the text", "--check", use.test)[-1]

    where, _, _, built, searched = results(model)
    assert str(prefix) in where.splitlines()
    assert "built and tested" in built.splitlines()
    assert result["status"] == "finished"
    assert searched == NOTHING_FOUND
    assert leaks(rig, model, secret) == []
