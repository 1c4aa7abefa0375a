// Values that f16 cannot hold must not pass in silence.
// RUN: split-file %s %t
// RUN: ipu run %t/overflow.mlir --tiles 1 2>&1 | FileCheck %s --check-prefix=OVERFLOW
// RUN: not ipu run %t/underflow.mlir --tiles 1 --check --disable reassociate 2>&1 | FileCheck %s --check-prefix=UNDERFLOW
// RUN: ipu run %t/underflow.mlir --tiles 1 --check --precision f32

// OVERFLOW: warning: output "output0" is at the limit of f16{{.*}}--precision f32
// UNDERFLOW: output "output0" differs from the reference interpreter's

//--- overflow.mlir
func.func @main(%x: tensor<8x16xf32>) -> tensor<8x8xf32> {
  %w = nn.constant dense<60000.0> : tensor<16x8xf32>
  %0 = nn.contract "mk,kn->mn" %x, %w : tensor<8x16xf32>, tensor<16x8xf32> -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

//--- underflow.mlir
func.func @main(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %w = nn.constant dense<1.0e-4> : tensor<8x8xf32>
  %0 = nn.contract "mk,kn->mn" %x, %w : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  %1 = nn.contract "mk,kn->mn" %0, %w : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  %2 = nn.contract "mk,kn->mn" %1, %w : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  return %2 : tensor<8x8xf32>
}
