// RUN: ipu run %s --tiles 4 --check --checked | FileCheck %s
// RUN: ipu run %s --tiles 4 --check --precision f16 --engine instructions | FileCheck %s

// CHECK: agrees with the reference interpreter
func.func @main(%x: tensor<9x7xf32>, %y: tensor<5xf16>) -> (tensor<9x7xf32>, tensor<5xf16>) {
  %0 = nn.sinh %x : tensor<9x7xf32> -> tensor<9x7xf32>
  %1 = nn.cosh %y : tensor<5xf16> -> tensor<5xf16>
  return %0, %1 : tensor<9x7xf32>, tensor<5xf16>
}
