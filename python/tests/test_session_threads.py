"""A session beside the rest of a program: threads, forks, Ctrl-C and progress."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ipu
from sessions import assert_as_onnx_runtime, layer, rows, slow_model

PATIENCE = 120
SLOW = {"tiles": 16, "engine": "instructions"}


def test_two_sessions_work_at_once():
    """Each is seen at work, and Python runs, while the other is too."""
    model, feeds = slow_model()
    meeting = threading.Barrier(2, timeout=PATIENCE)

    def run(_):
        met = []

        def progress(activity, share):
            if activity == "simulating" and not met:
                met.append(meeting.wait())

        outputs = ipu.Session(model, progress=progress, **SLOW).run(None, feeds)
        assert met
        return outputs

    with ThreadPoolExecutor(2) as pool:
        for outputs in pool.map(run, range(2)):
            assert_as_onnx_runtime(outputs, model, feeds, tolerance=1e-4)


def test_threads_may_share_a_session():
    session, counts = ipu.Session(layer(), tiles=4, cache=False), [3, 5, 3, 5] * 5
    feeds = [{"x": rows(count)["x"] + turn} for turn, count in enumerate(counts)]
    with ThreadPoolExecutor(4) as pool:
        for given, outputs in zip(
            feeds, pool.map(lambda it: session.run(None, it), feeds), strict=True
        ):
            assert_as_onnx_runtime(outputs, layer(), given, tolerance=1e-4)
    assert session.compilations == 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_use_its_parent_s_session():
    session = ipu.Session(layer(), tiles=4)
    session.run(None, rows(3))
    work = lambda: [session.run(None, rows(it)) for it in (3, 4)]  # noqa: E731
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0
    assert_as_onnx_runtime(session.run(None, rows(5)), layer(), rows(5))


def test_an_interrupted_run_leaves_the_session_sound():
    (model, feeds), shares = slow_model(), []

    def progress(activity, share):
        if share is not None:
            shares.append(share)
            if len(shares) == 1:
                signal.raise_signal(signal.SIGINT)

    session = ipu.Session(model, progress=progress, **SLOW)
    with pytest.raises(KeyboardInterrupt):
        session.run(None, feeds)
    assert shares[0] < 1
    assert_as_onnx_runtime(session.run(None, feeds), model, feeds, tolerance=1e-4)


@pytest.mark.parametrize(("handler", "status"), [("raise", -signal.SIGINT), ("pass", 0)])
def test_ctrl_c_ends_a_compile_and_the_process_ends_well(
    handler, status, minilm_model, cache_folder
):
    script = f"""if True:
        import ipu
        def progress(activity, share):
            if activity == "ipu-plan":
                print(flush=True)
        try:
            ipu.Session({str(minilm_model)!r}, progress=progress,
                        dims=dict(batch_size=1, sequence_length=128))
            exit(9)
        except KeyboardInterrupt:
            {handler}
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == status
    assert not cache_folder.exists()


def test_progress_is_a_line_that_is_cleared_and_is_only_for_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr("ipu._jobs._QUIET_SECONDS", 0)
    model, feeds = slow_model()
    ipu.Session(model, **SLOW).run(None, feeds)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    ipu.Session(model, **SLOW).run(None, feeds)
    shown = capsys.readouterr().err
    assert "simulating" in shown
    assert "\n" not in shown
    assert shown.endswith(" \r")
