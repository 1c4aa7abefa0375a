// RUN: ipu-opt %s --cse --canonicalize --mlir-print-debuginfo=false | FileCheck %s

// nn ops are pure: equal ones merge, and unused ones go.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %0 = nn.relu %arg0
// CHECK-NEXT:    %1 = nn.add %0, %0
// CHECK-NEXT:    return %1
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %unused = nn.weight "model.onnx" offset 0 hash "0" : tensor<4xf32>
  %a = nn.relu %x : tensor<4xf32> -> tensor<4xf32>
  %b = nn.relu %x : tensor<4xf32> -> tensor<4xf32>
  %sum = nn.add %a, %b : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  return %sum : tensor<4xf32>
}
