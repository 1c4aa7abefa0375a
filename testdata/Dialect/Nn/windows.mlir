// RUN: ipu-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: nn.windows %{{.*}} axes [0, 1] strides [1, 2] dilations [2, 1] before [0, 1]
func.func @two_axes(%x: tensor<4x8xf32>) {
  %0 = nn.windows %x axes [0, 1] strides [1, 2] dilations [2, 1] before [0, 1]
      : tensor<4x8xf32> -> tensor<2x2x3x4xf32>
  return
}

// -----

func.func @short_list(%x: tensor<8xf32>) {
  // expected-error @below {{needs a stride, a dilation and a padding for each of its axes}}
  %0 = nn.windows %x axes [0] strides [] dilations [1] before [0] : tensor<8xf32> -> tensor<3x6xf32>
  return
}

// -----

func.func @no_stride(%x: tensor<8xf32>) {
  // expected-error @below {{`windows [d0 stride 0 dilation 1 before 0]` cannot take [8] to [3, 6]}}
  %0 = nn.windows %x axes [0] strides [0] dilations [1] before [0] : tensor<8xf32> -> tensor<3x6xf32>
  return
}

// -----

func.func @falling_axes(%x: tensor<4x8xf32>) {
  // expected-error @below {{cannot take [4, 8] to [1, 4, 1, 8]}}
  %0 = nn.windows %x axes [1, 0] strides [1, 1] dilations [1, 1] before [0, 0]
      : tensor<4x8xf32> -> tensor<1x4x1x8xf32>
  return
}

// -----

func.func @other_axis_changes(%x: tensor<4x8xf32>) {
  // expected-error @below {{cannot take [4, 8] to [5, 3, 6]}}
  %0 = nn.windows %x axes [1] strides [1] dilations [1] before [0] : tensor<4x8xf32> -> tensor<5x3x6xf32>
  return
}
