// RUN: rm -rf %t && mkdir -p %t/first/ir
// RUN: ipu-opt %s --convert-nn-to-linalg -o %t/linalg.mlir
// RUN: ipu compile %t/linalg.mlir --emit nn --weights %t/first/weights.bin -o %t/first/ir/model.mlir
// RUN: FileCheck %s < %t/first/ir/model.mlir

// The folder can move, and IR that is written elsewhere still finds the file.
// RUN: mv %t/first %t/moved
// RUN: ipu-opt %t/moved/ir/model.mlir --ipu-rewrite -o %t/rewritten.mlir
// RUN: FileCheck %s --check-prefix=ELSEWHERE < %t/rewritten.mlir
// RUN: ipu run %t/rewritten.mlir --tiles 4 --check

// So do the forms that have no printer of ours, and what is written beside the result.
// RUN: ipu-opt %t/moved/ir/model.mlir --emit-bytecode -o %t/moved/model.mlirbc
// RUN: ipu-opt %t/moved/ir/model.mlir --ipu-rewrite --mlir-print-op-generic -o %t/moved/generic.mlir
// RUN: not ipu-opt %t/moved/ir/model.mlir --test-faulty-pass=fault=erase --mlir-pass-pipeline-crash-reproducer=%t/failure.mlir
// RUN: ipu compile %t/failure.mlir --tiles 4 -o %t/model.ipu
// RUN: mv %t/moved %t/again
// RUN: ipu run %t/again/model.mlirbc --tiles 4 --check
// RUN: ipu run %t/again/generic.mlir --tiles 4 --check

// CHECK: nn.weight "../weights.bin"
// ELSEWHERE: nn.weight "moved/weights.bin"

func.func @main(%x: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %w = nn.random seed 1 deviation 1.0 : tensor<32x32xf32>
  %0 = nn.add %x, %w : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}
