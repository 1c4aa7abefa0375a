// The weight is larger than interleaved memory, so it must also use the slower region.
// RUN: ipu compile %s --tiles 1 --host-layout packed --emit planned | FileCheck %s
// RUN: ipu compile %s --tiles 1 --host-layout packed

// CHECK-COUNT-1: interleaved
// CHECK-NOT: interleaved
func.func @main(%x: tensor<4x464xf16>, %w: tensor<464x464xf16>) -> tensor<4x464xf16> {
  %0 = nn.contract "mk,kn->mn" %x, %w : tensor<4x464xf16>, tensor<464x464xf16> -> tensor<4x464xf16>
  return %0 : tensor<4x464xf16>
}
