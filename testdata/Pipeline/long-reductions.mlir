// No tile could hold one of these rows.
// RUN: ipu run %s --precision f32 --check --checked | FileCheck %s

// CHECK-COUNT-3: agrees with the reference interpreter
func.func @main(%x: tensor<200003x3xf32>, %y: tensor<2x204800xf32>, %z: tensor<5000001xf16>)
    -> (tensor<1x3xf32>, tensor<2x1xf32>, tensor<1xf16>) {
  %0 = nn.reduce mean %x axis 0 : tensor<200003x3xf32> -> tensor<1x3xf32>
  %1 = nn.reduce sum %y axis 1 : tensor<2x204800xf32> -> tensor<2x1xf32>
  %2 = nn.reduce mean %z axis 0 : tensor<5000001xf16> -> tensor<1xf16>
  return %0, %1, %2 : tensor<1x3xf32>, tensor<2x1xf32>, tensor<1xf16>
}
