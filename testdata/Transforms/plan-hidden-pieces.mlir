// RUN: ipu-opt %s --ipu-plan="tiles=16 budget=100k" --mlir-print-debuginfo=false | FileCheck %s
// RUN: ipu-opt %s --ipu-plan=tiles=16 --mlir-print-debuginfo=false | FileCheck %s --check-prefix=ROOMY

// The hidden tensor alone would take 128 KiB of each tile.
// CHECK: nn.repeat 8
// CHECK: nn.relu {{.*}} -> tensor<1024x128xf16
// CHECK: nn.add
// ROOMY-NOT: nn.repeat
// ROOMY: nn.relu {{.*}} -> tensor<1024x1024xf16
func.func @main(%x: tensor<1024x32xf16>) -> tensor<1024x32xf16> {
  %up = nn.random seed 1 deviation 0.2 : tensor<32x1024xf16>
  %down = nn.random seed 2 deviation 0.03 : tensor<1024x32xf16>
  %0 = nn.contract "mk,kn->mn" %x, %up : tensor<1024x32xf16>, tensor<32x1024xf16> -> tensor<1024x1024xf16>
  %1 = nn.relu %0 : tensor<1024x1024xf16> -> tensor<1024x1024xf16>
  %2 = nn.contract "mk,kn->mn" %1, %down : tensor<1024x1024xf16>, tensor<1024x32xf16> -> tensor<1024x32xf16>
  // A pin on another op leaves the pieces to be chosen.
  %3 = nn.tanh %2 {ipu.pin = "grid 16x1"} : tensor<1024x32xf16> -> tensor<1024x32xf16>
  return %3 : tensor<1024x32xf16>
}
