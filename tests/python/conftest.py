"""Fixtures that several test files share. A file may define its own under the same name."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pytest
from registries import Network
from rig import Rig, Server


@pytest.fixture
def rig(tmp_path: Path) -> Rig:
    return Rig(tmp_path)


@pytest.fixture
def server(rig: Rig) -> Iterator[Server]:
    with rig.serve() as server:
        yield server


@pytest.fixture
def network(rig: Rig) -> Iterator[Network]:
    """The rig's user sits behind a proxy that knows only the test's servers."""
    with Network() as network:
        rig.env |= network.env
        yield network
