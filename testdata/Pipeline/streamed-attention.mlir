// RUN: ipu compile %s --tiles 4 --precision f16 --emit planned | FileCheck %s --check-prefix=WHOLE
// RUN: ipu compile %s --tiles 4 --precision f16 --budget 192k --emit planned | FileCheck %s --check-prefix=PIECES
// RUN: ipu run %s --tiles 4 --precision f16 --budget 192k --check --checked
// RUN: ipu compile %s --tiles 4 --precision f8 --emit precision -o %t.mlir
// RUN: ipu run %t.mlir --budget 192k --check --checked

// A tile's share of the scores is 192 KiB, so under that budget they are never whole.
// WHOLE: nn.softmax {{.*}} -> tensor<2x384x512xf16
// PIECES-NOT: tensor<2x384x512x

!q = tensor<384x2x9xf32>
!k = tensor<512x2x9xf32>
!s = tensor<2x384x512xf32>

func.func @main(%q: !q, %k: !k, %v: !k) -> !q {
  %scores = nn.contract "qhd,khd->hqk" %q, %k : !q, !k -> !s
  %shares = nn.softmax %scores axis 2 : !s -> !s
  %y = nn.contract "hqk,khd->qhd" %shares, %v : !s, !k -> !q
  return %y : !q
}
