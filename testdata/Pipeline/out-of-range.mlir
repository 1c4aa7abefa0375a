// Values that f16 cannot hold must not pass in silence.
// RUN: split-file %s %t
// RUN: ipu run %t/overflow.mlir --tiles 1 --check && ipu run %t/underflow.mlir --tiles 1 --check
// RUN: not ipu run %t/overflow.mlir --tiles 1 --precision f16 -o %t/y.npz 2>&1 | FileCheck %s --check-prefix=OVERFLOW
// RUN: not ipu run %t/overflow.mlir --tiles 1 --precision f16 --engine instructions --json | FileCheck %s --check-prefix=JSON
// RUN: not ls %t/y.npz
// RUN: ipu run %t/overflow.mlir --tiles 1 --precision f16 --pin 3:8=f32 --check
// OVERFLOW: f16 overflows: "3:8" has a value beyond ±65,504
// OVERFLOW-NEXT: these inputs run with --pin '3:8=f32'
// JSON: "op": "3:8"
// JSON: "pin_is_confirmed": true
// JSON: "status": "fail"

// A later op may hide an overflow, and a package has only the flag to go by.
// RUN: ipu compile %t/hidden.mlir --tiles 2 --precision f16 -o %t/hidden.ipu
// RUN: not ipu run %t/hidden.ipu 2>&1 | FileCheck %s --check-prefix=HIDDEN
// HIDDEN: f16 overflows: "large"
// HIDDEN-NEXT: compile the model again with --pin 'large=f32'

// One that changes no output stops nothing.
// RUN: ipu run %t/harmless.mlir --tiles 2 --precision f16 --check

// RUN: not ipu run %t/underflow.mlir --tiles 1 --precision f16 --check --disable reassociate 2>&1 | FileCheck %s --check-prefix=UNDERFLOW
// UNDERFLOW: output "output0" differs from the reference interpreter's

//--- hidden.mlir
!t = tensor<8x16xf32>
func.func @main(%x: !t) -> !t {
  %w = nn.constant dense<60000.0> : tensor<16x16xf32>
  %0 = nn.contract "mk,kn->mn" %x, %w : !t, tensor<16x16xf32> -> !t loc("large")
  %1 = nn.div %x, %0 : !t, !t -> !t loc("ratio")
  return %1 : !t
}

//--- harmless.mlir
!t = tensor<8x16xf32>
func.func @main(%x: !t) -> !t {
  %w = nn.constant dense<60000.0> : tensor<f32>
  %0 = nn.mul %x, %w : !t, tensor<f32> -> !t
  %1 = nn.tanh %0 : !t -> !t
  return %1 : !t
}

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
