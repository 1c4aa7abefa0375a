"""`--dim NAME=A,B`: an entry for each length, over one copy of the weights."""

import numpy as np

from command import ipu, normal
from harness import arrays, models, tools
from harness.oracle import Oracle


def test_the_inputs_pick_their_entry_and_the_weights_are_stored_once(tmp_path):
    weights = {"w": normal(256, 256, seed=1)}
    model = models.build(18, "p = MatMul(x, w)  y = Softmax(p)", {"x": normal(1, 256)}, weights)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "length"
    path, package = models.save(model, tmp_path), tmp_path / "m.ipu"
    said = tools.call(tools.IPU, "compile", path, "--dim", "length=4,16,9", "--tiles", 8, "-o", package)
    assert all(f"@length_{length}:" in said for length in (4, 9, 16))
    assert package.stat().st_size < 1.5 * weights["w"].nbytes
    for length in (4, 9, 16):
        inputs = {"x": normal(length, 256) / 16}
        found = tools.simulate(package, inputs, "--checked").outputs["y"]
        np.testing.assert_allclose(found, Oracle(path).run(inputs)["y"], rtol=1e-4)
    tools.simulate(path, {"x": normal(9, 256)}, "--dim", "length=4,9", "--tiles", 8, "--check")

    refused = ipu("run", package, "--inputs", arrays.save(tmp_path / "in.npz", {"x": normal(5, 256)}))
    assert refused.returncode == 1
    assert "@length_9 takes x of [9, 256]" in refused.stderr
