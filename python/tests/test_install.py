"""What an installed copy needs: no LLVM, no checkout, and a way to find its commands."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from harness.tools import IPU, IPU_OPT, call

ROOT = Path(__file__).parents[2]
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]


@pytest.mark.parametrize("tool", [IPU, IPU_OPT])
def test_each_tool_has_a_version_and_examples(tool):
    assert call(tool, "--version").split()[:2] == [tool.name, VERSION]
    assert f"Examples:\n  {tool.name} " in call(tool, "--help")


@pytest.mark.parametrize("tool", [IPU, IPU_OPT])
def test_neither_tool_loads_a_library_of_llvm(tool):
    libraries = [line.split()[0] for line in call("ldd", tool).splitlines()]
    assert "libc.so.6" in libraries
    assert not [name for name in libraries if name.lower().startswith(("libllvm", "libmlir"))]


def test_bash_completes_commands_and_options():
    def completed(*words):
        script = f"""{call(IPU, "completions", "bash")}
            COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
            _ipu ipu {words[-1]} {words[-2]}; echo "${{COMPREPLY[@]}}" """
        return subprocess.check_output(["bash"], input=script, text=True).split()

    assert completed("ipu", "swe") == ["sweep"]
    assert completed("ipu", "run", "--prec") == ["--precision"]
    assert completed("ipu", "run", "--precision", "f3") == ["f32"]


def test_a_missing_llvm_is_one_sentence(tmp_path):
    """Runs the build script as cargo would, since a whole build takes minutes."""
    script, source = tmp_path / "build", ROOT / "support/find-llvm/build.rs"
    call(shutil.which("rustc"), "--edition=2024", source, "-o", script)
    for variables, remedy in [({}, "first on PATH."), ({"MLIR_SYS_220_PREFIX": "/no"}, "prefix.")]:
        printed = subprocess.check_output([script], env={"PATH": tmp_path, **variables}, text=True)
        (error,) = (line for line in printed.splitlines() if line.startswith("cargo::error="))
        assert "apt-get install llvm-22-dev libmlir-22-dev" in error
        assert error.endswith(remedy)
        assert ". " not in error
