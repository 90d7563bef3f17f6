import os
import threading

import joblib
import pytest
from distributed import LocalCluster

import bayes_itr as bi
from bayes_itr import cluster as cluster_module
from bayes_itr.bayes.block.chain import Chain
from bayes_itr.parallel import run_all


def get_thread_ids(workers):
    return set(run_all(lambda shared: threading.get_ident(), None, [()] * 8, workers, "", False))


def test_the_configured_n_jobs_is_the_default():
    with joblib.parallel_config(n_jobs=1):
        assert get_thread_ids(None) == {threading.get_ident()}
        assert threading.get_ident() not in get_thread_ids(2)
    with joblib.parallel_config(n_jobs=5):
        barrier = threading.Barrier(5, timeout=600)
        assert sorted(run_all(threading.Barrier.wait, barrier, [()] * 5, None, "", False)) == [0, 1, 2, 3, 4]


def test_the_configured_n_jobs_limits_chains_and_refits(monkeypatch):
    study = bi.simulate.trial(60, 2, seed=1).study()
    thread_ids = set()
    original_run = Chain.run

    def record_thread(*arguments):
        thread_ids.add(threading.get_ident())
        original_run(*arguments)

    monkeypatch.setattr(Chain, "run", record_thread)
    with joblib.parallel_config(n_jobs=1):
        bi.fit(study, seed=1)
        bi.validate(study, seed=1)
    assert thread_ids == {threading.get_ident()}


def start_cluster(**options):
    return LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, **options)


@pytest.mark.long
def test_a_one_thread_cluster_runs_the_tasks_and_survives_the_loss_of_its_worker(tmp_path):
    def exit_once(marker, index):
        if index == 2 and not marker.exists():
            marker.touch()
            os._exit(1)
        return index, os.getpid()

    with start_cluster() as cluster:
        address = cluster.scheduler_address
        assert run_all(lambda shared: os.getpid(), None, [()], address, "", False) != [os.getpid()]
        results = run_all(exit_once, tmp_path / "marker", [(index,) for index in range(5)], address, "", False)
    assert [index for index, _ in results] == [0, 1, 2, 3, 4]
    assert os.getpid() not in {process_id for _, process_id in results}
    assert (tmp_path / "marker").exists()


@pytest.mark.long
def test_a_task_that_always_kills_its_worker_gives_an_error():
    with (
        start_cluster(scheduler_kwargs={"allowed_failures": 0}) as cluster,
        pytest.raises(ConnectionError, match="died repeatedly"),
    ):
        run_all(lambda shared: os._exit(1), None, [()], cluster.scheduler_address, "", False)


@pytest.mark.parametrize("error_type", [bi.InputError, TimeoutError])
def test_a_tasks_exception_is_raised_on_the_client(error_type):
    def raise_error(shared):
        raise error_type("from the task")

    with start_cluster(processes=False, protocol="tcp") as cluster, pytest.raises(error_type, match="from the task"):
        run_all(raise_error, None, [()], cluster.scheduler_address, "", False)


@pytest.mark.parametrize(("lost_part", "message"), [("workers", "has had no workers"), ("scheduler", "stopped")])
def test_a_cluster_that_is_lost_for_good_gives_an_error(monkeypatch, lost_part, message):
    original_wait = cluster_module._wait_for_result

    def lose_cluster_and_wait(future, address):
        if lost_part == "scheduler":
            cluster.close()
        else:
            monkeypatch.setattr(cluster_module, "_NO_WORKER_TIMEOUT_SECONDS", 0)
            cluster.scale(0)
        return original_wait(future, address)

    def request_rescheduling(shared):
        from distributed import Reschedule

        raise Reschedule

    monkeypatch.setattr(cluster_module, "_wait_for_result", lose_cluster_and_wait)
    with start_cluster(processes=False, protocol="tcp") as cluster, pytest.raises(ConnectionError, match=message):
        run_all(request_rescheduling, None, [()], cluster.scheduler_address, "", False)
