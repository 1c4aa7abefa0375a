// RUN: ipu-opt %s --split-input-file --ipu-plan=tiles=16 --mlir-print-debuginfo=false | FileCheck %s

// Forms in which the planner runs an op, other than the one that it is written in.

!image = tensor<1x32x12x12xf16>
!windows = tensor<1x32x3x12x3x12xf16>

// CHECK-LABEL: @a_depthwise_product_runs_in_the_vector_unit
// CHECK-NOT: nn.contract
// CHECK: nn.mul
// CHECK: nn.sum_partials
// CHECK-NOT: nn.contract
// CHECK: return
func.func @a_depthwise_product_runs_in_the_vector_unit(%x: !image) -> !image {
  %w = nn.random seed 1 deviation 0.3 : tensor<32x3x3xf16>
  %0 = nn.windows %x axes [2, 3] strides [1, 1] dilations [1, 1] before [1, 1] : !image -> !windows
  %1 = nn.contract "ncyhxw,cyx->nchw" %0, %w : !windows, tensor<32x3x3xf16> -> !image
  return %1 : !image
}

// -----

!image = tensor<1x3x32x32xf16>
!windows = tensor<1x3x7x16x7x16xf16>
!result = tensor<1x32x16x16xf16>

// CHECK-LABEL: @three_channels_are_gathered_as_a_whole_group
// CHECK: nn.windows {{.*}} -> tensor<1x4x7x16x7x16xf16
// CHECK: nn.contract {{.*}}196
func.func @three_channels_are_gathered_as_a_whole_group(%x: !image) -> !result {
  %w = nn.random seed 1 deviation 0.1 : tensor<32x3x7x7xf16>
  %0 = nn.windows %x axes [2, 3] strides [2, 2] dilations [1, 1] before [3, 3] : !image -> !windows
  %1 = nn.contract "ncyhxw,fcyx->nfhw" %0, %w : !windows, tensor<32x3x7x7xf16> -> !result
  return %1 : !result
}

// -----

// CHECK-LABEL: @a_rotary_of_few_rows_swaps_its_halves_in_an_exchange
// CHECK-NOT: nn.rotary
// CHECK: nn.slice {{.*}} steps [1, -1, 1]
// CHECK-NOT: nn.concat
func.func @a_rotary_of_few_rows_swaps_its_halves_in_an_exchange(%x: tensor<4x64xf32>, %t: tensor<64xf32>) -> tensor<4x64xf32> {
  %0 = nn.rotary %x, %t, %t : tensor<4x64xf32>, tensor<64xf32>, tensor<64xf32> -> tensor<4x64xf32>
  return %0 : tensor<4x64xf32>
}

// -----

// CHECK-LABEL: @a_rotary_of_long_rows_stays
// CHECK: nn.rotary
func.func @a_rotary_of_long_rows_stays(%x: tensor<4x512xf32>, %t: tensor<512xf32>) -> tensor<4x512xf32> {
  %0 = nn.rotary %x, %t, %t : tensor<4x512xf32>, tensor<512xf32>, tensor<512xf32> -> tensor<4x512xf32>
  return %0 : tensor<4x512xf32>
}
