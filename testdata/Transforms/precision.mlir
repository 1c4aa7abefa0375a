// RUN: ipu-opt %s --ipu-precision=precision=f16 --mlir-print-debuginfo=false | FileCheck %s
// RUN: ipu-opt %s --ipu-precision=precision=f32 | FileCheck %s --check-prefix=WIDE
// RUN: ipu-opt %s --ipu-precision | FileCheck %s --check-prefix=WIDE
// RUN: not ipu-opt %s --ipu-precision=precision=f64 2>&1 | FileCheck %s --check-prefix=BAD

// The product is narrowed, and the mask never meets f16.
// CHECK: nn.contract {{.*}} -> tensor<4x4xf16>
// CHECK: nn.add %{{.*}}, %arg1 : tensor<4x4xf32>, tensor<4xf32>
// CHECK: nn.softmax {{.*}} -> tensor<4x4xf32>
// CHECK: nn.contract {{.*}} -> tensor<4x8xf16>
// CHECK: return %{{.*}} : tensor<4x8xf32>

// WIDE-NOT: f16
// WIDE: return

// BAD: precision cannot be "f64"
func.func @main(%x: tensor<4x8xf32>, %mask: tensor<4xf32>) -> tensor<4x8xf32> {
  %0 = nn.contract "mk,nk->mn" %x, %x : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x4xf32>
  %1 = nn.add %0, %mask : tensor<4x4xf32>, tensor<4xf32> -> tensor<4x4xf32>
  %2 = nn.softmax %1 axis 1 : tensor<4x4xf32> -> tensor<4x4xf32>
  %3 = nn.contract "mk,kn->mn" %2, %x : tensor<4x4xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
  return %3 : tensor<4x8xf32>
}
