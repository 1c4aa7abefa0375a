// RUN: ipu-opt %s --split-input-file --ipu-plan --mlir-print-debuginfo=false --mlir-print-local-scope | FileCheck %s

// Plans for the whole chip, where a small op is mostly its barrier and its launch.

!x = tensor<1x512xf16>

// CHECK-LABEL: @a_norm_of_one_row_is_repeated_on_every_tile
// CHECK: nn.standardise {{.*}} -> tensor<1x512xf16, #nn.layout<grid [*:1472]
func.func @a_norm_of_one_row_is_repeated_on_every_tile(%x: !x) -> !x {
  %w = nn.random seed 1 deviation 0.1 : tensor<512x512xf16>
  %0 = nn.contract "mk,kn->mn" %x, %w : !x, tensor<512x512xf16> -> !x
  %1 = nn.standardise %0 mean 0.0 epsilon 1.0e-5 : !x -> !x
  %2 = nn.contract "mk,kn->mn" %1, %w : !x, tensor<512x512xf16> -> !x
  return %2 : !x
}

// -----

!x = tensor<1x256xf16>

// CHECK-LABEL: @a_small_sum_is_made_where_the_next_product_reads_it
// CHECK: %[[SUM:.*]] = nn.sum_partials {{.*}} -> tensor<1x256xf16, #nn.layout<grid [{{.*}}*:
// CHECK: nn.contract "{{.*}}" %[[SUM]],
func.func @a_small_sum_is_made_where_the_next_product_reads_it(%x: !x) -> tensor<1x1024xf16> {
  %v = nn.random seed 1 deviation 0.1 : tensor<256x256xf16>
  %w = nn.random seed 2 deviation 0.1 : tensor<256x1024xf16>
  %0 = nn.contract "mk,kn->mn" %x, %v : !x, tensor<256x256xf16> -> !x
  %1 = nn.contract "mk,kn->mn" %0, %w : !x, tensor<256x1024xf16> -> tensor<1x1024xf16>
  return %1 : tensor<1x1024xf16>
}

// -----

!x = tensor<197x768xf16>
!w = tensor<768x768xf16>

// CHECK-LABEL: @a_residual_is_carried_in_the_layout_of_its_sum
// CHECK: carry %[[X:.*]] = %
// CHECK: %[[SUM:.*]] = nn.sum_partials
// CHECK-NEXT: %[[NEXT:.*]] = nn.add %[[SUM]], %[[X]]
// CHECK-NEXT: nn.yield %[[NEXT]]
func.func @a_residual_is_carried_in_the_layout_of_its_sum(%x: !x) -> !x {
  %w = nn.random seed 1 deviation 0.1 : !w
  %y = nn.repeat 6 carry %h = %x : !x -> !x {
    %0 = nn.standardise %h mean 0.0 epsilon 1.0e-5 : !x -> !x
    %1 = nn.contract "mk,kn->mn" %0, %w : !x, !w -> !x
    %2 = nn.add %1, %h : !x, !x -> !x
    nn.yield %2 : !x
  }
  return %y : !x
}
