"""`./x bench`: torch modules through `torch.compile` and `ipu.compile`, beside torch's own answers.

It needs the wheel, and the packages of python/requirements/export.txt.
"""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from torch import nn

import ipu
from harness.arrays import worst_cosine
from harness.export_networks import seeded
from harness.table import Row, print_table

BERT = "google-bert/bert-base-uncased"
IMAGE = (1, 3, 224, 224)
MIN_COSINE = 0.999
SMALL: ipu.Options = {"tiles": 4}
MANUAL = Path(__file__).parents[2] / "docs/python.md"


def cosine_row(name: str, module: Any, arguments: dict[str, Any], pick: Callable[..., Any]) -> Row:
    """As one graph, so that none of it can be left to torch."""
    print(f"compiling {name}", file=sys.stderr)
    activities = set()
    options = {"precision": "f16", "progress": lambda activity, _: activities.add(activity)}
    compiled = torch.compile(module, backend="ipu", fullgraph=True, options=options)
    with torch.no_grad():
        cosine = worst_cosine(*(pick(it(**arguments)).numpy() for it in (compiled, module)))
    is_met = cosine >= MIN_COSINE and "simulating" in activities
    return Row(
        f"{name} in f16: cosine", f"{cosine:.6f}", "torch in f32", f">= {MIN_COSINE}", is_met
    )


def small(seed: int = 0) -> Any:
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 4)).eval()


def compilers(module: Any) -> list[Any]:
    torch.compiler.reset()
    by_dynamo = torch.compile(module, backend="ipu", options=SMALL)
    return [by_dynamo, ipu.compile(module, torch.randn(3, 8), **SMALL)]


def agree(compiled: Any, module: Any, *arguments: Any) -> None:
    torch.testing.assert_close(compiled(*arguments), module(*arguments), atol=1e-5, rtol=1e-4)


def refused(work: Callable[[], object], message: str) -> None:
    try:
        work()
    except ipu.InvalidError as error:
        if message in str(error):
            return
        raise
    raise AssertionError(f"it was not refused: {message}")


def new_shapes_are_compiled() -> None:
    for compiled in compilers(module := small()):
        for batch in (3, 5, 3, 7):
            agree(compiled, module, torch.randn(batch, 8))


def changed_weights_are_noticed() -> None:
    for compiled in compilers(module := small()):
        agree(compiled, module, torch.randn(3, 8))
        module[0].weight.data *= 2
        agree(compiled, module, torch.randn(3, 8))
        module[1].running_mean += 1
        agree(compiled, module, torch.randn(3, 8))


def modules_of_one_class_keep_their_own_weights() -> None:
    torch.compiler.reset()
    for module in (small(1), small(2)):
        agree(torch.compile(module, backend="ipu", options=SMALL), module, torch.randn(3, 8))


def results_keep_their_structure() -> None:
    class Parts(nn.Module):  # type: ignore[misc]
        def forward(self, x: Any, y: Any, scale: int) -> Any:
            return {"sum": x + scale * y, "rest": [None, x.argmax(1), x]}

    x, y = torch.randn(2, 3, 8)
    by_dynamo = torch.compile(Parts(), backend="ipu", options=SMALL)
    for compiled in (by_dynamo, ipu.compile(Parts(), (x, x, 2), **SMALL)):
        agree(compiled, Parts(), x, y, 2)
        agree(compiled, Parts(), x, y, 3)


def training_is_refused() -> None:
    x, module = torch.randn(3, 8), small()
    for compiled in compilers(module):
        module.eval()
        refused(compiled(x).sum().backward, "no gradients")
        module.train()
        refused(lambda it=compiled: it(x), "call its eval()")  # type: ignore[misc]


def the_manual_s_examples_run() -> None:
    blocks = re.findall(r"```python\n(import torch.*?)```", MANUAL.read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def behaviour_row(check: Callable[[], None]) -> Row:
    name = check.__name__.replace("_s_", "'s ").replace("_", " ")
    print(name, file=sys.stderr)
    check()
    return Row(name, "yes", "", "", True)


def main() -> None:
    text = transformers.AutoTokenizer.from_pretrained(BERT)(
        ["A busker strums a song for the people passing by.", "Rates rose."],
        padding=True,
        return_tensors="pt",
    )
    checks = [
        new_shapes_are_compiled,
        changed_weights_are_noticed,
        modules_of_one_class_keep_their_own_weights,
        results_keep_their_structure,
        training_is_refused,
        the_manual_s_examples_run,
    ]
    with TemporaryDirectory() as folder:
        os.environ["IPU_CACHE_DIR"] = folder
        rows = [behaviour_row(check) for check in checks]
        with torch.no_grad():
            resnet = seeded("resnet18", IMAGE)
        bert = transformers.AutoModel.from_pretrained(BERT)
        rows += [
            cosine_row("ResNet-18", resnet, {"x": torch.randn(IMAGE)}, lambda logits: logits),
            cosine_row("BERT-base", bert.eval(), dict(text), lambda it: it.last_hidden_state),
        ]
    print_table(rows)


if __name__ == "__main__":
    main()
