"""Commands resume their own checkpoints, and outlive their clusters."""

import json

import pytest

from milptree.fitting import build
from milptree.policy import analysis
from milptree.runtime import cluster as remote
from milptree.storage.model_file import read_model
from tests.cli.commands import run
from tests.solvers.clusters import local_cluster


@pytest.mark.parametrize("command", ["solve", "policy"])
def test_a_command_resumes_although_its_guessing_was_cut_short(command, tmp_path, monkeypatch):
    flags = [command, "--depth", 2, "--max-splits", 8, "--checkpoint", tmp_path / "progress"]
    with monkeypatch.context() as patch:
        patch.setattr(build, "GUESSING_SHARE", 0)
        run(*flags, "--out", tmp_path / "first")
    run(*flags, "--out", tmp_path / "second")
    first, second = (read_model(tmp_path / name) for name in ("first", "second"))
    assert "came from the checkpoint" in second.result.notes[0]
    assert (second.splits, second.result.tree) == (first.splits, first.result.tree)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "key"),
    [
        (["compare", "--backend", "bnb,greedy", "--seed", "0,1"], "runs"),
        (["tune", "--folds", 2], "settings"),
        (["policy", "--repeats", 3, "--folds", 2], "stability"),
    ],
)
def test_a_command_finishes_when_its_scheduler_dies(flags, key, monkeypatch):
    flags, hand_out = [*flags, "--depth", 1, "--max-splits", 5], remote.ClusterRun._hand_out
    with local_cluster(1, patient=False) as cluster:
        monkeypatch.setattr(
            remote.ClusterRun,
            "_hand_out",
            lambda run: (hand_out(run), cluster.stop_scheduler()),
        )
        outcome = run(*flags, "--scheduler", cluster.address, "--json")
    assert outcome.stderr.count("warning: The cluster was lost") == 1
    assert len(json.loads(outcome.stdout)[key]) > 1


def test_policy_repeats_outlive_a_cluster_that_is_lost_before_them(monkeypatch):
    run_repeats = analysis._run_repeats
    with local_cluster(1) as cluster:

        def lose_cluster(*arguments):
            cluster.stop_workers(1)
            monkeypatch.setattr(remote, "_CONNECT_SECONDS", 0.3)
            return run_repeats(*arguments)

        monkeypatch.setattr(analysis, "_run_repeats", lose_cluster)
        flags = ["--repeats", 2, "--folds", 2, "--depth", 1, "--scheduler", cluster.address]
        assert "the repeats ran on this machine" in run("policy", *flags).stderr
