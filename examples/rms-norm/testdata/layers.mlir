// RUN: ipu-demo compile %s --tiles 4 --emit planned -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: ipu-demo run %t.mlir --check --checked
// RUN: ipu-demo run %s --tiles 4 --precision f8 --check --checked
// RUN: not ipu-demo-opt %s --convert-nn-to-linalg 2>&1 | FileCheck %s --check-prefix=LINALG

// LINALG: 'demo.rms_norm' op has no linalg form

// Identical layers become one loop, with the op in its body.
// CHECK: nn.repeat
// CHECK: demo.rms_norm
// CHECK-NOT: demo.rms_norm

!x = tensor<8x32xf32>
!w = tensor<32x32xf32>
!s = tensor<32xf32>

func.func @main(%x: !x, %w: !w, %s: !s) -> !x {
  %0 = demo.rms_norm %x, %s epsilon 1.0e-6 : !x, !s -> !x
  %1 = nn.contract "mk,kn->mn" %0, %w : !x, !w -> !x
  %2 = demo.rms_norm %1, %s epsilon 1.0e-6 : !x, !s -> !x
  %3 = nn.contract "mk,kn->mn" %2, %w : !x, !w -> !x
  %4 = demo.rms_norm %3, %s epsilon 1.0e-6 : !x, !s -> !x
  %5 = nn.contract "mk,kn->mn" %4, %w : !x, !w -> !x
  return %5 : !x
}
