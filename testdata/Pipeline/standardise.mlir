// RUN: ipu run %s --tiles 2 --check --checked
// RUN: ipu compile %s --tiles 2 --emit tile | FileCheck %s

// Rows whose mean f16 cannot hold, and rows with no variance and next to no epsilon.
// CHECK: standardise f16
func.func @main(%x: tensor<2x4xf16>) -> (tensor<2x4xf16>, tensor<2x4xf16>) {
  %zero = nn.constant dense<0.0> : tensor<f16>
  %zeros = nn.mul %x, %zero : tensor<2x4xf16>, tensor<f16> -> tensor<2x4xf16>
  %rows = nn.constant dense<[[1000.0, 1000.5, 1000.0, 1000.5], [3.0, 3.0, 3.0, 3.0]]> : tensor<2x4xf16>
  %hard = nn.add %zeros, %rows : tensor<2x4xf16>, tensor<2x4xf16> -> tensor<2x4xf16>
  %0 = nn.standardise %hard mean 0.25 epsilon 1.0e-12 : tensor<2x4xf16> -> tensor<2x4xf16>
  %1 = nn.standardise %zeros centred mean 0.25 epsilon 1.0e-12 : tensor<2x4xf16> -> tensor<2x4xf16>
  return %0, %1 : tensor<2x4xf16>, tensor<2x4xf16>
}
