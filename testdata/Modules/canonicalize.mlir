// RUN: ipu-opt %s --canonicalize | FileCheck %s

!x = tensor<4x8xf32>

// CHECK-LABEL: @constants
// CHECK-NEXT: %[[SUM:.*]] = nn.constant dense<[4.000000e+00, 6.000000e+00]>
// CHECK-NEXT: return %[[SUM]]
func.func @constants() -> tensor<2xf32> {
  %0 = nn.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %1 = nn.constant dense<[3.0, 4.0]> : tensor<2xf32>
  %2 = nn.add %0, %1 : tensor<2xf32>, tensor<2xf32> -> tensor<2xf32>
  return %2 : tensor<2xf32>
}

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: !x) -> !x {
  %one = nn.constant dense<1.0> : tensor<f32>
  %0 = nn.mul %x, %one : !x, tensor<f32> -> !x
  %1 = nn.transpose %0 [1, 0] : !x -> tensor<8x4xf32>
  %2 = nn.transpose %1 [1, 0] : tensor<8x4xf32> -> !x
  %3 = nn.reshape %2 : !x -> tensor<32xf32>
  %4 = nn.reshape %3 : tensor<32xf32> -> !x
  return %4 : !x
}

// A cast there and back rounds.
// CHECK-LABEL: @rounding
// CHECK-COUNT-2: nn.cast
func.func @rounding(%x: !x) -> !x {
  %0 = nn.cast %x : !x -> tensor<4x8xf16>
  %1 = nn.cast %0 : tensor<4x8xf16> -> !x
  return %1 : !x
}
