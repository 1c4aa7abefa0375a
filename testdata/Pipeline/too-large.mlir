// RUN: split-file %s %t
// RUN: ipu compile %t/scores.mlir --tiles 2
// RUN: not ipu-opt %t/weights.mlir --ipu-plan=tiles=2 2>&1 | FileCheck %s

// Scores that the chip could not hold whole are streamed.
//--- scores.mlir
!q = tensor<512x4x8xf16>
!s = tensor<4x512x512xf16>
func.func @main(%q: !q) -> !q {
  %scores = nn.contract "qhd,khd->hqk" %q, %q : !q, !q -> !s
  %shares = nn.softmax %scores axis 2 : !s -> !s
  %y = nn.contract "hqk,khd->qhd" %shares, %q : !s, !q -> !q
  return %y : !q
}

// CHECK: does not fit on any tile
// CHECK: it fits with --tiles 1472
//--- weights.mlir
func.func @main(%x: tensor<1x1024xf16>) -> tensor<1x640xf16> {
  %w = nn.weight "unread" offset 0 hash "0" : tensor<1024x640xf16>
  %y = nn.contract "mk,kn->mn" %x, %w : tensor<1x1024xf16>, tensor<1024x640xf16> -> tensor<1x640xf16>
  return %y : tensor<1x640xf16>
}
