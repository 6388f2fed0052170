"""`--scheduler`, on a cluster of two processes."""

import os
import signal
import socket

import numpy as np
import pytest
from table_parts import SMALL, sales, spoil, write_parts

import thalweg as tw
from thalweg.cli import main
from thalweg.partitions.executors import cluster as cluster_module
from thalweg.workflow.large import parts as large_parts

TABLE = sales().drop("price")


@pytest.fixture
def parts(tmp_path, monkeypatch):
    monkeypatch.setattr(large_parts, "_GROUP_BYTES", 0)  # a task for each file
    return write_parts(tmp_path / "parts", TABLE, count=4)


def on(cluster, data, **options):
    return tw.fit_table(data, "sold", scheduler=cluster.scheduler.address, memory=SMALL, **options)


def test_the_model_is_that_of_one_machine(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    TABLE.write_csv("sales.csv")
    found, expected = on(cluster, "sales.csv"), tw.fit_table("sales.csv", "sold", memory=SMALL)
    assert found.scores == pytest.approx(expected.scores)
    np.testing.assert_allclose(found.predict_proba(TABLE), expected.predict_proba(TABLE), atol=1e-6)


def test_a_bad_line_is_named_and_no_model_is_written(cluster, parts, tmp_path, capsys):
    spoil(tmp_path / "parts" / "2.csv", 700, "inf,2,shop 1,low,1,yes")
    options = ["--scheduler", cluster.scheduler.address, "--model", str(tmp_path / "model")]
    with pytest.raises(SystemExit, match="1"):
        main(["fit", parts, "--target", "sold", *options])
    assert "line 700 of 2.csv, column 'size': 'inf' is infinite" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


def test_workers_must_see_the_files(cluster, parts, tmp_path, monkeypatch):
    original = type(cluster).run

    def without_a_file(*arguments):
        (tmp_path / "parts" / "3.csv").unlink()
        return original(*arguments)

    monkeypatch.setattr(type(cluster), "run", without_a_file)
    with pytest.raises(OSError, match=r"worker at tcp://127.0.0.1:\d+ cannot see .*3\.csv"):
        on(cluster, parts)


def test_workers_must_have_this_version(cluster, parts, monkeypatch):
    monkeypatch.setattr(cluster_module, "__version__", "0.0.1")
    with pytest.raises(OSError, match=r"Install version 0\.0\.1 there"):
        on(cluster, parts)


def test_an_unreachable_scheduler(parts, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECTING", 0.2)
    with socket.socket() as closed:  # bound, so that nothing else takes the port, but not listening
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(OSError, match=f"no Dask scheduler answers at {address}"):
            tw.fit_table(parts, "sold", scheduler=address)


def test_a_worker_that_is_killed_changes_no_bit(cluster, parts, rounds, monkeypatch):
    expected, killed = on(cluster, parts), []

    def kill():
        held, pids = cluster.has_what(), cluster.run(os.getpid)
        killed.append(pids[max(held, key=lambda worker: len(held[worker]))])
        os.kill(killed[-1], getattr(signal, "SIGKILL", signal.SIGTERM))

    rounds.clear()
    rounds.hooks[3] = kill
    found = on(cluster, parts)
    assert killed
    np.testing.assert_array_equal(found.predict_proba(TABLE), expected.predict_proba(TABLE))
