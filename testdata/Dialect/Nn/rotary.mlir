// RUN: ipu-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: nn.rotary %arg0, %arg1, %arg1
func.func @tables_broadcast(%x: tensor<3x5x16xf16>, %t: tensor<5x16xf16>) -> tensor<3x5x16xf16> {
  %0 = nn.rotary %x, %t, %t : tensor<3x5x16xf16>, tensor<5x16xf16>, tensor<5x16xf16> -> tensor<3x5x16xf16>
  return %0 : tensor<3x5x16xf16>
}

// -----

func.func @odd_groups(%x: tensor<12xf32>) {
  // expected-error @+1 {{needs rows of a multiple of 8 elements}}
  %0 = nn.rotary %x, %x, %x : tensor<12xf32>, tensor<12xf32>, tensor<12xf32> -> tensor<12xf32>
  return
}

// -----

func.func @narrow_tables(%x: tensor<16xf32>, %t: tensor<8xf32>) {
  // expected-error @+1 {{needs a row of cosines and one of sines for each row}}
  %0 = nn.rotary %x, %t, %t : tensor<16xf32>, tensor<8xf32>, tensor<8xf32> -> tensor<16xf32>
  return
}
