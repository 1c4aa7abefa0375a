"""`--emit llvm`, against LLVM 15 and against the chip's own intrinsics and instructions."""

import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from harness import tools

CHIP = tomllib.loads(Path(__file__).with_name("colossus.toml").read_text())
SNAPSHOT = Path(__file__).parents[2] / "dialects/vertex/tests/snapshots/subset__colossus.snap"
REGISTERS = {"i32": "m", "ptr": "m", "float": "a", "<2 x half>": "a"}
REGISTERS |= {"<2 x float>": "aa", "<4 x half>": "aa"}
FUNCTION = re.compile(r"^define ([^\n]*) (#\d) \{\n(.*?)^\}", re.MULTILINE | re.DOTALL)


def suits(operand, kind, registers):
    if kind in CHIP["names"]:
        return re.fullmatch(CHIP["names"][kind], operand)
    if kind.isdigit():
        return operand.isdigit() and int(operand) < 2 ** int(kind)
    return registers.get(operand) == kind


def check_assembly(body, thread):
    calls = re.findall(r'call (.+?) asm sideeffect "(.*?)", "(.*?)"\((.*)\)', body)
    assert len(calls) == body.count(" asm ")
    for result, lines, constraints, arguments in calls:
        types = [argument.rsplit(" ", 1)[0] for argument in arguments.split(", ") if argument]
        types = types if result == "void" else [result, *types]
        assert constraints.replace("~{memory}", "").count("r") == len(types)
        registers = {f"${number}": REGISTERS[ty] for number, ty in enumerate(types)}
        for line in lines.split("\\0A"):
            mnemonic, *operands = re.split(",? ", line)
            kinds = CHIP["instructions"][thread].get(mnemonic)
            assert kinds is not None, f"the {thread} has no {mnemonic}"
            assert len(operands) == len(kinds), line
            for operand, kind in zip(operands, kinds, strict=True):
                assert suits(operand, kind, registers), line
            yield mnemonic


def check(ir):
    """Gives the mnemonics that `ir` uses."""
    # Printed again, so that each of LLVM's own intrinsics that it knows has gained attributes.
    bitcode = subprocess.check_output(["llvm-as-15", "-o", "-"], input=ir.encode())
    printed = subprocess.check_output(["llvm-dis-15"], input=bitcode).decode()
    for result, name, parameters, known in re.findall(
        r"declare (.+) @(\S+?)(\(.*\))( #)?", printed
    ):
        assert known or CHIP["intrinsics"].get(name) == f"{result} {parameters}", name

    groups = re.findall(r'attributes (#\d).*"target-cpu"="(\w+)" "target-features"="\+(\w+)"', ir)
    threads = {group: thread for group, _, thread in groups}
    assert not [name for name in CHIP["cpus"][groups[0][1]]["lacks"] if name in ir]
    functions, used = FUNCTION.findall(ir), set()
    assert len(functions) == ir.count("\ndefine ")
    for header, group, body in functions:
        assert "cc 102" not in header or (threads[group] == "worker" and header.endswith("()"))
        used.update(check_assembly(body, threads[group]))
    return used


def test_every_helper():
    everything = {name for table in CHIP["instructions"].values() for name in table}
    assert check(SNAPSHOT.read_text().split("---\n")[2]) == everything


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("f16v2tanh", "f16v4tanh"),
        ("llvm.log.f32", "llvm.ln.f32"),
        ("f16v4sisoamp", "f16v4sosoamp"),
        ("f32sisov2amp", "f16v4sisoamp"),
        ("runall $0, $1, 0", "runall $0, $1"),
        ("ld64putcs 63", "ld64putcs 256"),
        ("uput $$FP_SCL", "put $$FP_SCL"),
        ('"ipu21"', '"ipu2"'),
    ],
)
def test_the_table_catches_what_llvm_accepts(right, wrong):
    with pytest.raises(AssertionError):
        check(SNAPSHOT.read_text().split("---\n")[2].replace(right, wrong))


@pytest.mark.parametrize(
    ("options", "product"),
    [(["--target", "ipu2"], "f16v4hihov4amp"), (["--precision", "f8"], "f8v8hihov4amp")],
    ids=["ipu2", "f8"],
)
def test_all_of_minilms_vertices(minilm_model, tmp_path, options, product):
    shape, tiles = ["--dim", "batch_size=1", "--dim", "sequence_length=16"], tmp_path / "m.mlir"
    tools.call(tools.IPU, "compile", minilm_model, *shape, *options, "--emit=tile", "-o", tiles)
    ir = tools.call(tools.IPU, "compile", tiles, "--emit=llvm")
    names = re.findall(r"tile\.vertex @(\w+)", tiles.read_text())
    assert len(names) > 5
    assert re.findall(r"define void @vertex\.(\w+)", ir) == names
    assert product in check(ir)
