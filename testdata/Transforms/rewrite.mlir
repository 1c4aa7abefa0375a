// RUN: ipu-opt %s --split-input-file --ipu-rewrite=precision=f16 --mlir-print-debuginfo=false | FileCheck %s
// RUN: ipu-opt %s --split-input-file --ipu-rewrite=max-nodes=1 --mlir-print-debuginfo=false | FileCheck %s --check-prefix=LIMIT
// RUN: not ipu-opt %s --split-input-file --ipu-rewrite=disable=no-such-rule 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: ipu-opt %s --split-input-file --ipu-rewrite=precision=f8 | FileCheck %s --check-prefix=F8

// F8-LABEL: @a_layer_norm_folds_into_the_weights_around_it
// F8: nn.layer_norm

// UNKNOWN: there is no rewrite rule "no-such-rule"

// CHECK-LABEL: @transposes_fold_into_the_product
// CHECK-NEXT: %[[Y:.*]] = nn.contract "ab,cb->ca" %arg0, %arg1
// CHECK-NEXT: return %[[Y]]
func.func @transposes_fold_into_the_product(%a: tensor<3x5xf32>, %b: tensor<7x5xf32>) -> tensor<7x3xf32> {
  %0 = nn.transpose %b [1, 0] : tensor<7x5xf32> -> tensor<5x7xf32>
  %1 = nn.contract "mk,kn->mn" %a, %0 : tensor<3x5xf32>, tensor<5x7xf32> -> tensor<3x7xf32>
  %2 = nn.transpose %1 [1, 0] : tensor<3x7xf32> -> tensor<7x3xf32>
  return %2 : tensor<7x3xf32>
}

// -----

// CHECK-LABEL: @splitting_heads_reshapes_the_weight
// CHECK: %[[W:.*]] = nn.reshape %{{.*}} : tensor<8x6xf32> -> tensor<8x2x3xf32>
// CHECK-NEXT: %[[Y:.*]] = nn.contract "ab,bcd->acd" %arg0, %[[W]]
// CHECK-NEXT: return %[[Y]]
func.func @splitting_heads_reshapes_the_weight(%x: tensor<5x8xf32>) -> tensor<5x2x3xf32> {
  %w = nn.weight "w.bin" offset 0 hash "0000000000000000" : tensor<8x6xf32>
  %0 = nn.contract "mk,kn->mn" %x, %w : tensor<5x8xf32>, tensor<8x6xf32> -> tensor<5x6xf32>
  %1 = nn.reshape %0 : tensor<5x6xf32> -> tensor<5x2x3xf32>
  return %1 : tensor<5x2x3xf32>
}

// -----

// CHECK-LABEL: @gelu_is_recovered
// CHECK-NEXT: %[[Y:.*]] = nn.gelu %arg0
// CHECK-NEXT: return %[[Y]]
// LIMIT-LABEL: @gelu_is_recovered
// LIMIT: nn.erf
func.func @gelu_is_recovered(%x: tensor<9xf32>) -> tensor<9xf32> {
  %root = nn.constant dense<1.41421354> : tensor<f32>
  %one = nn.constant dense<1.0> : tensor<f32>
  %half = nn.constant dense<0.5> : tensor<f32>
  %0 = nn.div %x, %root : tensor<9xf32>, tensor<f32> -> tensor<9xf32>
  %1 = nn.erf %0 : tensor<9xf32> -> tensor<9xf32>
  %2 = nn.add %1, %one : tensor<9xf32>, tensor<f32> -> tensor<9xf32>
  %3 = nn.mul %x, %2 : tensor<9xf32>, tensor<9xf32> -> tensor<9xf32>
  %4 = nn.mul %3, %half : tensor<9xf32>, tensor<f32> -> tensor<9xf32>
  return %4 : tensor<9xf32>
}

// -----

// CHECK-LABEL: @a_scale_folds_into_the_weight
// CHECK: %[[W:.*]] = nn.mul {{.*}} -> tensor<8x6xf32>
// CHECK-NEXT: %[[Y:.*]] = nn.contract "ab,bc->ac" %arg0, %[[W]]
// CHECK-NEXT: return %[[Y]]
func.func @a_scale_folds_into_the_weight(%x: tensor<5x8xf32>) -> tensor<5x6xf32> {
  %w = nn.weight "w.bin" offset 0 hash "0000000000000000" : tensor<8x6xf32>
  %half = nn.constant dense<0.5> : tensor<f32>
  %0 = nn.contract "mk,kn->mn" %x, %w : tensor<5x8xf32>, tensor<8x6xf32> -> tensor<5x6xf32>
  %1 = nn.mul %0, %half : tensor<5x6xf32>, tensor<f32> -> tensor<5x6xf32>
  return %1 : tensor<5x6xf32>
}

// -----

// CHECK-LABEL: @products_of_one_value_merge
// CHECK: %[[W:.*]] = nn.concat
// CHECK-NEXT: %[[Y:.*]] = nn.contract "ab,bc->ac" %arg0, %[[W]]
// CHECK-NEXT: nn.slice %[[Y]]
// CHECK-NEXT: nn.slice %[[Y]]
// CHECK-NEXT: return
func.func @products_of_one_value_merge(%x: tensor<5x8xf32>) -> (tensor<5x16xf32>, tensor<5x16xf32>) {
  %a = nn.weight "w.bin" offset 0 hash "0000000000000000" : tensor<8x16xf32>
  %b = nn.weight "w.bin" offset 512 hash "0000000000000000" : tensor<8x16xf32>
  %0 = nn.contract "mk,kn->mn" %x, %a : tensor<5x8xf32>, tensor<8x16xf32> -> tensor<5x16xf32>
  %1 = nn.contract "mk,kn->mn" %x, %b : tensor<5x8xf32>, tensor<8x16xf32> -> tensor<5x16xf32>
  return %0, %1 : tensor<5x16xf32>, tensor<5x16xf32>
}

// -----

// Only the two products, the first one's bias and a norm with no mean to find are left to run.
// CHECK-LABEL: @a_layer_norm_folds_into_the_weights_around_it
// CHECK: nn.contract "ab,bc->ac" %arg0
// CHECK: %[[SUM:.*]] = nn.add {{.*}} -> tensor<5x64xf32>
// CHECK: %[[ROWS:.*]] = nn.standardise %[[SUM]] centred mean 2.500000e-01
// CHECK: %[[Y:.*]] = nn.contract "ab,bc->ac" %[[ROWS]]
// CHECK-NEXT: return %[[Y]]
func.func @a_layer_norm_folds_into_the_weights_around_it(%x: tensor<5x8xf32>) -> tensor<5x6xf32> {
  %up = nn.weight "w.bin" offset 0 hash "0000000000000000" : tensor<8x64xf32>
  %down = nn.weight "w.bin" offset 0 hash "0000000000000000" : tensor<64x6xf32>
  %row = nn.constant dense<0.5> : tensor<64xf32>
  %bias = nn.constant dense<3.0> : tensor<6xf32>
  %0 = nn.contract "mk,kn->mn" %x, %up : tensor<5x8xf32>, tensor<8x64xf32> -> tensor<5x64xf32>
  %1 = nn.add %0, %row : tensor<5x64xf32>, tensor<64xf32> -> tensor<5x64xf32>
  %2 = nn.layer_norm %1, %row, %row epsilon 0.5 : tensor<5x64xf32>, tensor<64xf32>, tensor<64xf32> -> tensor<5x64xf32>
  %3 = nn.contract "mk,kn->mn" %2, %down : tensor<5x64xf32>, tensor<64x6xf32> -> tensor<5x6xf32>
  %4 = nn.add %3, %bias : tensor<5x6xf32>, tensor<6xf32> -> tensor<5x6xf32>
  return %4 : tensor<5x6xf32>
}
