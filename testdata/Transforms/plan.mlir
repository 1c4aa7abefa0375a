// RUN: ipu-opt %s --split-input-file --ipu-plan="tiles=4 host-layout=packed" --mlir-print-debuginfo=false --mlir-print-local-scope | FileCheck %s
// RUN: ipu-opt %s --split-input-file --ipu-plan=tiles=4 --mlir-print-debuginfo=false --mlir-print-local-scope | FileCheck %s --check-prefix=PLAIN

// CHECK-LABEL: @a_tall_product_is_cut_by_rows_and_its_user_follows
// CHECK: nn.contract {{.*}} -> tensor<2000x16xf16, #nn.layout<[[ROWS:grid \[d0:4\], grain \[1, 16\], order \[d1/16, d0\]]], interleaved>>
// CHECK-NEXT: nn.relu {{.*}} -> tensor<2000x16xf16, #nn.layout<[[ROWS]]>>
// CHECK-NEXT: return

// A plain host sends each element once, so copies and panels are the tiles' work.
// PLAIN-LABEL: @a_tall_product_is_cut_by_rows_and_its_user_follows
// PLAIN-NOT: nn.distribute {{.*}}*:
// PLAIN: nn.relayout {{.*}} -> tensor<16x16xf16, #nn.layout<grid [*:4]
// PLAIN-NEXT: nn.contract
func.func @a_tall_product_is_cut_by_rows_and_its_user_follows(%x: tensor<2000x16xf16>, %w: tensor<16x16xf16>) -> tensor<2000x16xf16> {
  %0 = nn.contract "mk,kn->mn" %x, %w : tensor<2000x16xf16>, tensor<16x16xf16> -> tensor<2000x16xf16>
  %1 = nn.relu %0 : tensor<2000x16xf16> -> tensor<2000x16xf16>
  return %1 : tensor<2000x16xf16>
}

// -----

// CHECK-LABEL: @a_deep_product_is_cut_by_depth
// CHECK: %[[TERMS:.*]] = nn.contract {{.*}} partials {{.*}} -> tensor<4x16x16xf16, #nn.layout<grid [d0:4]
// CHECK-NEXT: %[[GATHERED:.*]] = nn.relayout %[[TERMS]]
// CHECK-NEXT: nn.sum_partials %[[GATHERED]]
// PLAIN-LABEL: @a_deep_product_is_cut_by_depth
func.func @a_deep_product_is_cut_by_depth(%x: tensor<16x4096xf16>, %w: tensor<4096x16xf16>) -> tensor<16x16xf16> {
  %0 = nn.contract "mk,kn->mn" %x, %w : tensor<16x4096xf16>, tensor<4096x16xf16> -> tensor<16x16xf16>
  return %0 : tensor<16x16xf16>
}

// -----

// The table fits on no one tile. The indices go to its parts, and the results are summed.
// CHECK-LABEL: @a_large_table_is_cut_by_rows
// CHECK: nn.distribute %arg0 {{.*}} -> tensor<8xi32, #nn.layout<grid [*:{{[34]}}]
// CHECK: nn.gather {{.*}} partials
// CHECK: nn.sum_partials
func.func @a_large_table_is_cut_by_rows(%ids: tensor<8xi32>) -> tensor<8x4xf16> {
  %table = nn.weight "w.bin" offset 0 hash "0000000000000000" : tensor<200000x4xf16>
  %0 = nn.gather %table, %ids axis 0 : tensor<200000x4xf16>, tensor<8xi32> -> tensor<8x4xf16>
  return %0 : tensor<8x4xf16>
}

// -----

// Each slice is written as the next product wants it, with no relayout between.
// CHECK-LABEL: @slices_go_straight_to_their_user
// CHECK: nn.slice
// CHECK-NEXT: nn.slice
// CHECK-NEXT: nn.contract
func.func @slices_go_straight_to_their_user(%x: tensor<64x16xf16>, %w: tensor<16x2x256xf16>) -> tensor<64x64xf16> {
  %0 = nn.contract "mk,khd->mhd" %x, %w : tensor<64x16xf16>, tensor<16x2x256xf16> -> tensor<64x2x256xf16>
  %q = nn.slice %0 starts [0, 0, 0] steps [1, 1, 1] : tensor<64x2x256xf16> -> tensor<64x1x256xf16>
  %k = nn.slice %0 starts [0, 1, 0] steps [1, 1, 1] : tensor<64x2x256xf16> -> tensor<64x1x256xf16>
  %1 = nn.contract "qhd,khd->qk" %q, %k : tensor<64x1x256xf16>, tensor<64x1x256xf16> -> tensor<64x64xf16>
  return %1 : tensor<64x64xf16>
}
