// RUN: ipu-opt %s --ipu-plan=tiles=20 | FileCheck %s
// RUN: ipu run %s --tiles 20 --check --checked

// Neither 8 nor 16 rows can be cut in five even parts, but 128 nearly can.
// CHECK: nn.standardise
// CHECK: nn.reshape {{.*}} -> tensor<128x64xf16
// CHECK: nn.contract "ab,bc->ac"
// CHECK: nn.contract "ab,bc->ac"

// A pin may be for either form.
// RUN: ipu compile %s --tiles 20 --pin "up=grid 5x4x1" --emit planned | FileCheck %s
// RUN: ipu compile %s --tiles 20 --pin "up=grid 4x1x4x1" --emit planned | FileCheck %s --check-prefix=KEPT
// KEPT: nn.contract "abc,cd->abd"

!x = tensor<8x16x64xf16>
!h = tensor<8x16x256xf16>
func.func @main(%x: !x) -> !x {
  %v = nn.random seed 1 deviation 0.1 : tensor<64x256xf16>
  %w = nn.random seed 2 deviation 0.1 : tensor<256x64xf16>
  %0 = nn.standardise %x mean 0.0 epsilon 1.0e-5 : !x -> !x
  %1 = nn.contract "bmk,kn->bmn" %0, %v : !x, tensor<64x256xf16> -> !h loc("up")
  %2 = nn.relu %1 : !h -> !h
  %3 = nn.contract "bmk,kn->bmn" %2, %w : !h, tensor<256x64xf16> -> !x loc("down")
  %4 = nn.add %3, %x : !x, !x -> !x
  return %4 : !x
}
