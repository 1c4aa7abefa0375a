// RUN: ipu-opt %s --split-input-file --ipu-lower --mlir-print-debuginfo=false | FileCheck %s
// RUN: ipu-opt %s --split-input-file --ipu-plan --mlir-print-debuginfo=false \
// RUN:   | FileCheck %s --check-prefix=PLANNED

!x = tensor<16x16xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!w = tensor<16x16xf16, #nn.layout<grid [], grain [16, 16], order [d0/16, d1]>>
!host = tensor<16x16xf16>

// PLANNED-LABEL: @the_layer_that_differs_stays_outside
// PLANNED: nn.repeat 2
// PLANNED-NEXT: carry
// PLANNED-NEXT: each
// PLANNED-NEXT: nn.contract
// PLANNED-NEXT: nn.relu
// PLANNED-NEXT: nn.yield
// PLANNED: nn.contract
// PLANNED-NEXT: nn.tanh

// The product is done with the carried value, so the ReLU writes the next with no copy.
// CHECK-LABEL: @the_layer_that_differs_stays_outside
// CHECK: %[[LAST:.*]] = tile.repeat 2
// CHECK-NEXT: carry %[[X:.*]] = %
// CHECK-NEXT: each %[[W:.*]] = [
// CHECK: tile.compute @amp_f16 ins(%[[X]], %[[W]] :
// CHECK-NEXT: %[[NEXT:.*]] = tile.buffer
// CHECK-NEXT: tile.compute @map_f16 {{.*}} outs(%[[NEXT]] :
// CHECK-NEXT: tile.yield %[[NEXT]]
// CHECK: tile.compute @amp_f16 ins(%[[LAST]],
func.func @the_layer_that_differs_stays_outside(%arg: !host) -> !x {
  %c0 = nn.constant dense<1.0> : !host
  %c1 = nn.constant dense<2.0> : !host
  %w0 = nn.distribute %c0 : !host -> !w
  %w1 = nn.distribute %c1 : !host -> !w
  %x = nn.distribute %arg : !host -> !x
  %0 = nn.contract "mk,kn->mn" %x, %w0 : !x, !w -> !x
  %1 = nn.relu %0 : !x -> !x
  %2 = nn.contract "mk,kn->mn" %1, %w1 : !x, !w -> !x
  %3 = nn.relu %2 : !x -> !x
  %4 = nn.relayout %w0 : !w -> !w
  %5 = nn.contract "mk,kn->mn" %3, %4 : !x, !w -> !x
  %6 = nn.tanh %5 : !x -> !x
  return %6 : !x
}

// -----

!x = tensor<16x16xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!w = tensor<16x16xf16, #nn.layout<grid [], grain [16, 16], order [d0/16, d1]>>
!host = tensor<16x16xf16>

// A residual is added in place. A product cannot write over its operand, so it pays for a copy.
// CHECK-LABEL: @in_place_or_by_a_copy
// CHECK: tile.repeat 3
// CHECK-NEXT: carry %[[X:.*]] = %
// CHECK: %[[SAME:.*]] = tile.view %[[X]]
// CHECK-NEXT: tile.compute @map_f16 {{.*}} outs(%[[SAME]] :
// CHECK-NEXT: tile.yield %[[SAME]]
// CHECK: tile.repeat 4
// CHECK: tile.compute @amp_f16
// CHECK-NEXT: tile.buffer
// CHECK-NEXT: tile.compute @copy_f16
// CHECK-NEXT: tile.yield
func.func @in_place_or_by_a_copy(%arg: !host) -> !x {
  %c = nn.constant dense<1.0> : !host
  %w = nn.distribute %c : !host -> !w
  %x = nn.distribute %arg : !host -> !x
  %y = nn.repeat 3 carry %h = %x : !x -> !x {
    %0 = nn.contract "mk,kn->mn" %h, %w : !x, !w -> !x
    %1 = nn.add %0, %h : !x, !x -> !x
    nn.yield %1 : !x
  }
  %z = nn.repeat 4 carry %h = %y : !x -> !x {
    %0 = nn.contract "mk,kn->mn" %h, %w : !x, !w -> !x
    nn.yield %0 : !x
  }
  return %z : !x
}

// -----

#panels = #nn.layout<grid [], grain [1, 32], order [d1/32, d0]>
#weights = #nn.layout<grid [], grain [32, 16], order [d0/32, d1]>
!x = tensor<4x32xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!q = tensor<4x32xf8E4M3FNUZ, {layout = #panels, scale = -4}>
!h0 = tensor<32x32xf8E4M3FNUZ, {scale = -9}>
!h1 = tensor<32x32xf8E4M3FNUZ, {scale = -8}>
!w0 = tensor<32x32xf8E4M3FNUZ, {layout = #weights, scale = -9}>
!w1 = tensor<32x32xf8E4M3FNUZ, {layout = #weights, scale = -8}>

// PLANNED-LABEL: @scales_are_arguments
// PLANNED: {nn.scales = array<i64: -4, -2>}

// CHECK: tile.vertex @{{.*}}pack f8E4M3FNUZ($0:f16)>
// CHECK-LABEL: @scales_are_arguments
// CHECK: tile.compute {{.*}} scales [-4, -2]
// CHECK: tile.compute @amp_f8E4M3FNUZ {{.*}} scales [-13, -10]
func.func @scales_are_arguments(%arg: tensor<4x32xf16>) -> !x {
  %c = nn.constant dense<0.25> : tensor<32x16xf16>
  %both = nn.concat %c, %c axis 1 : tensor<32x16xf16>, tensor<32x16xf16> -> tensor<32x32xf16>
  %h0 = nn.cast %both : tensor<32x32xf16> -> !h0
  %h1 = nn.cast %both : tensor<32x32xf16> -> !h1
  %w0 = nn.distribute %h0 : !h0 -> !w0
  %w1 = nn.distribute %h1 : !h1 -> !w1
  %x = nn.distribute %arg : tensor<4x32xf16> -> !x
  %y = nn.repeat 2 carry %h = %x : !x each %w = [%w0, %w1] : !w0, !w1 -> !x {
    %0 = nn.cast %h {nn.scales = array<i64: -4, -2>} : !x -> !q
    %1 = nn.contract "mk,kn->mn" %0, %w : !q, !w0 -> !x
    nn.yield %1 : !x
  }
  return %y : !x
}

// -----

!x = tensor<16x16xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!w = tensor<16x16xf16, #nn.layout<grid [], grain [16, 16], order [d0/16, d1]>>
!host = tensor<16x16xf16>

// CHECK-LABEL: @an_input_that_is_first_used_after_the_loop
// CHECK-COUNT-2: tile.from_host
// CHECK: tile.repeat 2
// CHECK-NEXT: carry
// CHECK-NEXT: tile.buffer
func.func @an_input_that_is_first_used_after_the_loop(%arg: !host, %late: !host) -> !x {
  %c = nn.constant dense<1.0> : !host
  %w = nn.distribute %c : !host -> !w
  %x = nn.distribute %arg : !host -> !x
  %0 = nn.contract "mk,kn->mn" %x, %w : !x, !w -> !x
  %1 = nn.contract "mk,kn->mn" %0, %w : !x, !w -> !x
  %bias = nn.distribute %late : !host -> !x
  %2 = nn.add %1, %bias : !x, !x -> !x
  return %2 : !x
}
