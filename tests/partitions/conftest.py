import os
from unittest import mock

import dask
import pytest
from distributed import Client, LocalCluster

from thalweg.partitions import Workers


@pytest.fixture(autouse=True)
def local_scheduler():
    """Whatever client another test has left open."""
    with dask.config.set(scheduler="threads"):
        yield


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Dask leaves its workers' OMP_NUM_THREADS=1 in this process, which would limit all later tests.
    with mock.patch.dict(os.environ), LocalCluster(n_workers=2, **options) as local, Client(local) as client:
        yield client


@pytest.fixture
def rounds(monkeypatch):
    """Each round's plan and sums. A function in `rounds.hooks[k]` is called before round k."""

    class Rounds(list):
        def __init__(self):
            self.hooks = {}

    seen, original = Rounds(), Workers._reduce

    def recorded(self, plan, *arguments):
        seen.hooks.pop(len(seen), lambda: None)()
        seen.append((plan, original(self, plan, *arguments)))
        return seen[-1][1]

    monkeypatch.setattr(Workers, "_reduce", recorded)
    return seen
