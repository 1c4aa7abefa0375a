// RUN: ipu-demo-opt %s --verify-diagnostics

func.func @main(%x: tensor<4x8xf32>, %scale: tensor<4xf32>) -> tensor<4x8xf32> {
  // expected-error @+1 {{needs a scale as long as the last axis of 4x8xf32}}
  %0 = demo.rms_norm %x, %scale epsilon 1.0e-6 : tensor<4x8xf32>, tensor<4xf32> -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}
