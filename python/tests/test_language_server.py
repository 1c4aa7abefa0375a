"""`ipu-opt --lsp`, as an editor talks to it."""

import json
import subprocess

from harness.tools import IPU_OPT

DOCUMENT = {"uri": "file:///model.mlir"}
SOURCE = """\
#rows = #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @main(%x: tensor<4x8xf32>) {
  %h = nn.gelu %x : tensor<4x8xf32> -> tensor<4x8xf32>
  %a = tile.buffer : memref<4x8xf32, #rows>
  tile.from_host %h to %a : tensor<4x8xf32> to memref<4x8xf32, #rows>
  tile.compute @relu ins(%a : memref<4x8xf32, #rows>) outs(%a : memref<4x8xf32, #rows>)
  return
}
"""


def converse(source, *requests):
    """Opens a document, and gives its diagnostics and then the result of each request."""
    opened = {"textDocument": {**DOCUMENT, "languageId": "mlir", "version": 1, "text": source}}
    messages = [
        {"id": "start", "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": opened},
        *({"id": index, **request} for index, request in enumerate(requests)),
        {"id": "end", "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    sent = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    received = subprocess.check_output([IPU_OPT, "--lsp"], input=sent.encode()).decode()
    frames = received.split("Content-Length: ")[1:]
    _, published, *results, _ = (json.loads(frame.split("\r\n\r\n")[1]) for frame in frames)
    return published["params"]["diagnostics"], *(reply["result"] for reply in results)


def definition_of(line, word):
    position = {"line": line, "character": SOURCE.splitlines()[line].index(word) + 1}
    parameters = {"textDocument": DOCUMENT, "position": position}
    return {"method": "textDocument/definition", "params": parameters}


def test_values_vertices_and_layouts_lead_to_their_definitions():
    uses = [definition_of(5, "%h"), definition_of(6, "@relu"), definition_of(4, "#rows")]
    diagnostics, *places = converse(SOURCE, *uses)
    assert diagnostics == []
    assert [found["range"]["start"]["line"] for (found,) in places] == [3, 1, 0]


def test_the_rules_of_both_dialects_are_diagnostics():
    for old, new, line, message in [
        ("nn.gelu %x", "nn.softmax %x axis 2", 3, "'nn.softmax' op has axis 2"),
        ("compute @relu", "compute @gone", 6, "@gone, which is not defined"),
        ("grid [d0:4]", "grid [4]", 0, "invalid #nn.layout"),
    ]:
        ((diagnostic,),) = converse(SOURCE.replace(old, new))
        assert message in diagnostic["message"]
        assert diagnostic["range"]["start"]["line"] == line
