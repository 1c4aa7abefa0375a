// Interleaved memory cannot hold both the sums and the weight, so the weight may use the slower region.
// RUN: ipu compile %s --tiles 1 --host-layout packed --emit planned | FileCheck %s
// RUN: ipu compile %s --tiles 1 --host-layout packed

// CHECK-COUNT-1: interleaved
// CHECK-NOT: interleaved
func.func @main(%x: tensor<400x144xf16>, %w: tensor<144x400xf16>) -> tensor<400x400xf16> {
  %0 = nn.contract "mk,kn->mn" %x, %w : tensor<400x144xf16>, tensor<144x400xf16> -> tensor<400x400xf16>
  return %0 : tensor<400x400xf16>
}
