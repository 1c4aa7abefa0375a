// RUN: ipu-opt %S/Inputs/network.mlir -o %t.mlir \
// RUN:   --pass-pipeline='builtin.module(func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor))'
// RUN: ipu-opt %t.mlir --convert-linalg-to-nn --ipu-rewrite | FileCheck %s

// The convolution reads the image itself, not a padded copy.
// CHECK: func.func @main(%[[IMAGE:.*]]: tensor<1x16x16x3xf32> {nn.name = "image"}
// CHECK: nn.windows %[[IMAGE]] axes [1, 2] strides [1, 1] dilations [1, 1] before [1, 1]
// CHECK: nn.relu
// CHECK: nn.softmax
// CHECK: nn.sigmoid

// RUN: ipu run %t.mlir --tiles 4 --check --checked

// RUN: not ipu compile %S/Inputs/network.mlir 2>&1 | FileCheck %s --check-prefix=TOSA
// TOSA: network.mlir:{{[0-9]+}}:{{[0-9]+}}: 'tosa.const' op must be lowered first, with mlir-opt

// RUN: not ipu-opt %t.mlir --ipu-pipeline 2>&1 | FileCheck %s --check-prefix=ORDER
// ORDER: run --convert-linalg-to-nn first
