// RUN: ipu compile %s --tiles 2 --precision f16 --emit precision | FileCheck %s
// RUN: ipu run %s --tiles 2 --precision f16 --check --checked
// RUN: ipu run %s --tiles 2 --precision f32 --check --checked

// The guard moves into the softmax, and a mask of infinities leaves it in f16.
// CHECK: nn.softmax %{{.*}} axis 1 masked : tensor<3x3xf16>
// CHECK-NOT: nn.select
!s = tensor<3x3xf32>

func.func @main(%x: tensor<3x8xf32>) -> !s {
  %mask = nn.constant dense<[[0.0, 0xFF800000, 0.0], [0xFF800000, 0xFF800000, 0xFF800000], [0.0, 0.0, 0.0]]> : !s
  %zero = nn.constant dense<0.0> : tensor<f32>
  %scores = nn.contract "qd,kd->qk" %x, %x : tensor<3x8xf32>, tensor<3x8xf32> -> !s
  %masked = nn.add %scores, %mask : !s, !s -> !s
  %shares = nn.softmax %masked axis 1 : !s -> !s
  %is_number = nn.equal %shares, %shares : !s, !s -> tensor<3x3xi1>
  %y = nn.select %is_number, %shares, %zero : tensor<3x3xi1>, !s, tensor<f32> -> !s
  return %y : !s
}
