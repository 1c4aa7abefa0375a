// RUN: ipu-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: nn.one_hot %{{.*}} axis 1 : tensor<2x3xui32>, tensor<f16>, tensor<f16> -> tensor<2x7x3xf16>
func.func @middle_axis(%ids: tensor<2x3xui32>, %v: tensor<f16>) {
  %0 = nn.one_hot %ids, %v, %v axis 1 : tensor<2x3xui32>, tensor<f16>, tensor<f16> -> tensor<2x7x3xf16>
  return
}

// -----

func.func @float_indices(%ids: tensor<3xf32>, %v: tensor<f32>) {
  // expected-error @below {{needs integer indices, not f32}}
  %0 = nn.one_hot %ids, %v, %v axis 1 : tensor<3xf32>, tensor<f32>, tensor<f32> -> tensor<3x7xf32>
  return
}

// -----

func.func @vector_values(%ids: tensor<3xi32>, %v: tensor<1xf32>) {
  // expected-error @below {{needs two scalars}}
  %0 = nn.one_hot %ids, %v, %v axis 1 : tensor<3xi32>, tensor<1xf32>, tensor<1xf32> -> tensor<3x7xf32>
  return
}

// -----

func.func @no_such_axis(%ids: tensor<3xi32>, %v: tensor<f32>) {
  // expected-error @below {{has an axis that its result lacks}}
  %0 = nn.one_hot %ids, %v, %v axis 2 : tensor<3xi32>, tensor<f32>, tensor<f32> -> tensor<3x7xf32>
  return
}

// -----

func.func @axis_past_the_indices(%ids: tensor<3xi32>, %v: tensor<f32>) {
  // expected-error @below {{has axis 2, but its indices are 3xi32}}
  %0 = nn.one_hot %ids, %v, %v axis 2 : tensor<3xi32>, tensor<f32>, tensor<f32> -> tensor<3x1x7xf32>
  return
}
