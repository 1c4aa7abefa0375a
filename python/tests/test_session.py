"""`ipu.Session`: its interface, its options and its errors."""

import gc
import pickle
import re
import tempfile

import numpy as np
import onnxruntime
import pytest

import ipu
from command import normal
from harness import models, tools
from sessions import COUNTER, WEIGHTS, WIDTH, assert_as_onnx_runtime, layer, parsed, rows


def fixed(model=None, **options):
    return ipu.Session(model or layer(), **{"tiles": 4, "dims": {"rows": 8}, **options})


@pytest.mark.parametrize("form", ["path", "text", "bytes", "proto", "package", "package bytes"])
def test_each_form_of_a_model_runs(form, tmp_path):
    path, package = models.save(layer(), tmp_path), tmp_path / "model.ipu"
    if form.startswith("package"):
        tools.call(tools.IPU, "compile", path, "--tiles=4", "--dim=rows=8", "-o", package)
        session = ipu.Session(package if form == "package" else package.read_bytes())
    else:
        forms = {"path": path, "text": str(path), "bytes": path.read_bytes(), "proto": layer()}
        session = fixed(forms[form])
    assert_as_onnx_runtime(session.run(None, rows(8)), layer(), rows(8))
    assert session.get_inputs() == [ipu.Port("x", "tensor(float)", [8, WIDTH])]


def test_ports_and_names_are_as_in_onnx_runtime():
    model = parsed(
        "(float[n, ?] file, int8[2] small, float[1] bias) => (float[n, ?] y, int8[2] z)",
        "y = Add(file, bias) z = Neg(small)",
        {"bias": np.ones(1, np.float32)},
    )
    ours = ipu.Session(model, tiles=2)
    theirs = onnxruntime.InferenceSession(model.SerializeToString())
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        found, expected = (
            [(it.name, it.type, it.shape) for it in getattr(session, method)()]
            for session in (ours, theirs)
        )
        assert found == expected
    feeds = {"file": normal(3, 2), "small": np.array([-3, 7], np.int8)}
    for names in (None, [], ["z"], ["z", "y"]):
        assert_as_onnx_runtime(ours.run(names, feeds), model, feeds, names)
    feeds["bias"] = np.full(1, 5, np.float32)
    assert_as_onnx_runtime(ours.run(None, feeds), model, feeds)


def test_feeds_may_have_any_layout_and_a_wider_type():
    session, x = fixed(), rows(8)["x"]
    expected = session.run(["y"], {"x": x})[0]
    assert expected.flags.writeable
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    for given in (np.asfortranarray(x), x.astype(">f4"), x.astype(float), x.tolist(), strided):
        np.testing.assert_array_equal(session.run(["y"], {"x": given})[0], expected, strict=True)


def test_every_flag_of_run_is_an_option():
    flags = set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", tools.call(tools.IPU, "run", "-h"), re.M))
    # These are arguments, results or methods, or are for IR and exported folders.
    flags -= {"inputs", "output", "profile", "repeat", "json", "help", "weights", "card-output"}
    plurals = {"dim": "dims", "shape": "shapes", "entry": "entries", "cache": "caches"}
    options = {plurals.get(it, it).replace("-", "_") for it in flags}
    assert len(options) > 15
    assert not options - ipu.Options.__optional_keys__


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"precision": "f16", "pin": {"h": "f32"}}, ["--precision=f16", "--pin=h=f32"]),
        ({"target": "ipu2", "budget": "64k"}, ["--target=ipu2", "--budget=64k"]),
        ({"host_layout": "packed", "disable": ["all"]}, ["--host-layout=packed", "--disable=all"]),
    ],
)
def test_options_give_the_package_and_cycles_that_flags_do(options, flags, tmp_path):
    path, session = models.save(layer(), tmp_path), fixed(**options)
    session.save(tmp_path / "ours.ipu")
    flags = [*flags, "--tiles=4", "--dim=rows=8"]
    tools.call(tools.IPU, "compile", path, *flags, "-o", tmp_path / "theirs.ipu")
    assert (tmp_path / "ours.ipu").read_bytes() == (tmp_path / "theirs.ipu").read_bytes()
    assert session.cycles == tools.simulate(tmp_path / "ours.ipu", rows(8)).report["cycles"]


def test_the_options_of_a_run(capsys):
    model = parsed(
        f"(float[rows, {WIDTH}] x) => (float[] y)", "h = MatMul(x, w) y = Relu(h)", WEIGHTS
    )
    session = fixed(model, dump="h", check=True, checked=True, explain=True, trace=0)
    assert_as_onnx_runtime(session.run(None, rows(8)), layer(), rows(8))
    assert "runall" in capsys.readouterr().out
    assert '"h"' in session.explanation


def test_a_package_is_checked_against_its_source(tmp_path):
    fixed().save(package := tmp_path / "model.ipu")
    ipu.Session(package, source=layer()).run(None, rows(8))
    with pytest.raises(ipu.DisagreementError) as raised:
        ipu.Session(package, source=layer({"w": -WEIGHTS["w"]})).run(None, rows(8))
    assert raised.value.details["op"] == "h"
    for options, message in [({"check": True}, "needs source"), ({"tiles": 2}, "already compiled")]:
        with pytest.raises(ipu.InvalidError, match=message):
            ipu.Session(package, **options)


def test_f8_runs_only_with_samples():
    with pytest.warns(ipu.CompilerWarning, match="figures alone") as warnings:
        seeded = fixed(precision="f8")
    assert warnings[0].filename == __file__
    assert seeded.cycles > 0
    with pytest.raises(ipu.InvalidError, match="made-up inputs"):
        seeded.run(None, rows(8))
    outputs = fixed(precision="f8", calibration=rows(8)).run(None, rows(8))
    assert_as_onnx_runtime(outputs, layer(), rows(8), tolerance=0.3)


def test_a_list_of_lengths_is_one_package(tmp_path):
    session = fixed(dims={"rows": [4, 8]})
    session.save(tmp_path / "model.ipu")
    for it in (session, ipu.Session(tmp_path / "model.ipu")):
        assert it.entries == ["rows_8", "rows_4"]
        for count in (4, 8):
            assert_as_onnx_runtime(it.run(None, rows(count)), layer(), rows(count))
        with pytest.raises(ipu.InvalidError, match="rows_8, rows_4"):
            it.run(None, rows(5))


def test_entries_share_a_state(tmp_path):
    (path := tmp_path / "counter.mlir").write_text(COUNTER)
    session, x = ipu.Session(path, tiles=4), normal(8)
    assert session.entries == ["add", "read"]
    feeds = {session.get_inputs("add")[0].name: x}
    for _ in range(2):
        assert session.run(None, feeds, entry="add") == []
    np.testing.assert_array_equal(session.run(None, {}, entry="read"), [2 * x])
    np.testing.assert_array_equal(session.state["total"], 2 * x)
    session.state = {"total": -x}
    np.testing.assert_array_equal(session.run(None, {}, entry="read"), [-x])
    for wrong, message in [({"sum": x}, "no state @sum"), ({"total": x[:2]}, "shape")]:
        with pytest.raises(ipu.InvalidError, match=message):
            session.state = wrong
    with pytest.raises(ipu.InvalidError, match="entry=: add, read"):
        session.get_inputs()


def test_the_profile_and_the_report_are_the_commands(tmp_path):
    path = models.save(layer(), tmp_path)
    session = fixed(path)
    found = session.profile(tmp_path / "run.profile", group_by="op", critical_path=True)
    assert sum(row["timeline_cycles"] for row in found) == session.cycles
    assert "amp_f32" in tools.call(tools.IPU, "profile", tmp_path / "run.profile")
    report = session.report(tmp_path / "ours.html")
    tools.call(tools.IPU, "report", path, "--tiles=4", "--dim=rows=8", "-o", tmp_path / "its.html")
    assert report.html == (tmp_path / "ours.html").read_text()
    assert report.html == (tmp_path / "its.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precison": "f16"}, "no option 'precison'"),
        ({"precision": "f17"}, 'precision cannot be "f17"'),
        ({"tiles": 0}, "tiles"),
        ({"dims": {"row": 8}}, 'no open dimension "row"; it has rows'),
        ({"dims": {"rows": -1}}, "whole number"),
        ({"dims": {"rows": 2.5}}, "whole number"),
        ({"dims": {"rows": 2**70}}, "too large"),
        ({"dims": ["rows"]}, "dict by name"),
        ({"shapes": {"x": "8x16"}}, "list of numbers"),
        ({"shapes": {"x": [8, 3]}}, "--shape gives"),
        ({"engine": "slow"}, "fast or instructions"),
        ({"loaded": 0}, "from 1 up"),
        ({"cache": 3}, "a folder or False"),
        ({"precision": "auto"}, "needs --calibration"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ipu.InvalidError, match=message):
        fixed(**options)


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (None, {}, 'no array for the input "x"'),
        (None, {**rows(8), "mask": [1]}, 'no input "mask"; it has x'),
        (["z"], rows(8), 'no output "z"; it has y, h'),
        ("y", rows(8), "a list of output names"),
        (None, [rows(8)["x"]], "a dict of arrays"),
        (None, rows(7), r"must have the shape \[8, 16\]"),
        (None, {"x": np.ones((8, WIDTH), int)}, "must have the type float32"),
        (None, {"x": "text"}, "not supported"),
        (None, {"x": [[1], [1, 2]]}, "not an array"),
    ],
)
def test_a_wrong_feed_is_named_and_compiles_nothing(names, feeds, message):
    session = fixed(cache=False)
    with pytest.raises(ipu.InvalidError, match=message):
        session.run(names, feeds)
    assert session.compilations == 1
    assert_as_onnx_runtime(session.run(None, rows(8)), layer(), rows(8))


def test_a_wrong_file_is_named(tmp_path):
    path = models.save(layer(), tmp_path)
    before, session = path.read_bytes(), fixed(path)
    for write in (session.save, session.report, session.profile):
        with pytest.raises(ipu.FileError, match="would overwrite the input"):
            write(path)
        with pytest.raises(ipu.FileError, match="cannot write"):
            write(tmp_path / "no" / "folder")
    assert path.read_bytes() == before
    session.save(package := tmp_path / "model.ipu")
    for model, message in [
        (tmp_path / "none.onnx", "cannot be read"),
        (before[:100], "truncated"),
        (b"", "is empty"),
        (package.read_bytes()[:-1], "damaged"),
        (42, "a path, bytes or"),
    ]:
        with pytest.raises(ipu.Error, match=message):
            ipu.Session(model)
    with pytest.raises(ipu.InvalidError, match="run it first"):
        ipu.Session(path).save(package)


@pytest.mark.parametrize("tiles", [64, 1472])
def test_a_look_up_on_many_tiles_checks_every_index(tiles):
    table = normal(3000, 96)
    model = parsed("(int64[128] i) => (float[128, 96] y)", "y = Gather(w, i)", {"w": table})
    session = ipu.Session(model, tiles=tiles)
    indices = np.random.default_rng(0).integers(-3000, 3000, 128)
    for place, index in [(0, 3000), (77, -3001), (127, 1 << 32)]:
        wrong = indices.copy()
        wrong[place] = index
        with pytest.raises(ipu.FaultError, match=f"index {index} .* out of range"):
            session.run(None, {"i": wrong})
        np.testing.assert_array_equal(session.run(None, {"i": indices})[0], table[indices])


def test_failures_have_their_own_types():
    feeds = {"x": normal(512, 512)}
    with pytest.raises(ipu.DoesNotFitError):
        ipu.Session(models.build(20, "y = Relu(x)", feeds), tiles=1)

    lookup = parsed(f"(int64[1] i) => (float[1, {WIDTH}] y)", "y = Gather(w, i)", WEIGHTS)
    with pytest.raises(ipu.FaultError, match=r"index 99 .* out of range"):
        ipu.Session(lookup, tiles=2).run(None, {"i": [99]})

    huge = {"x": np.sign(WEIGHTS["w"].T[:8]) * 6e4}
    with pytest.raises(ipu.F16OverflowError, match="f16 overflows") as raised:
        fixed(precision="f16").run(None, huge)
    pin = pickle.loads(pickle.dumps(raised.value)).details["pin"]
    assert fixed(precision="f16", pin=pin).run(["y"], huge)[0].max() > 65504


def test_a_model_from_memory_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    session = fixed(cache=False)
    assert list(tmp_path.iterdir())
    del session
    gc.collect()
    assert not list(tmp_path.iterdir())
