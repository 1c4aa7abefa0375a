// RUN: ipu-opt %s --split-input-file --convert-linalg-to-nn --mlir-print-debuginfo=false | FileCheck %s

// A fill with zeros and a broadcast cost nothing. Names, settings and pins stay.
// CHECK: module attributes {ipu.op_pins = "dense=f32", ipu.tiles = 4
// CHECK-NEXT: func.func @dense(%arg0: tensor<2x4x8xf32> {nn.name = "x"}
// CHECK-NEXT: %0 = nn.contract "abc,cd->abd" %arg0, %arg1
// CHECK-NEXT: return %0
module attributes {ipu.tiles = 4} {
  func.func @dense(%x: tensor<2x4x8xf32> {nn.name = "x"}, %w: tensor<8x3xf32>) -> tensor<2x4x3xf32> {
    %zero = arith.constant 0.0 : f32
    %0 = tensor.empty() : tensor<2x8x3xf32>
    %1 = linalg.broadcast ins(%w : tensor<8x3xf32>) outs(%0 : tensor<2x8x3xf32>) dimensions = [0]
    %2 = tensor.empty() : tensor<2x4x3xf32>
    %3 = linalg.fill ins(%zero : f32) outs(%2 : tensor<2x4x3xf32>) -> tensor<2x4x3xf32>
    %4 = linalg.batch_matmul {ipu.pin = "f32"} ins(%x, %1 : tensor<2x4x8xf32>, tensor<2x8x3xf32>)
        outs(%3 : tensor<2x4x3xf32>) -> tensor<2x4x3xf32> loc("dense")
    return %4 : tensor<2x4x3xf32>
  }
}

// -----

// CHECK-LABEL: @insertions
// CHECK-NEXT: %0 = nn.concat %arg0, %arg1, %arg0 axis 0
// CHECK-NEXT: return %0
func.func @insertions(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<7xf32> {
  %0 = tensor.empty() : tensor<7xf32>
  %1 = tensor.insert_slice %a into %0[0] [2] [1] : tensor<2xf32> into tensor<7xf32>
  %2 = tensor.insert_slice %b into %1[2] [3] [1] : tensor<3xf32> into tensor<7xf32>
  %3 = tensor.insert_slice %a into %2[5] [2] [1] : tensor<2xf32> into tensor<7xf32>
  return %3 : tensor<7xf32>
}

// -----

// The second result could not be converted, but nothing uses it.
// CHECK-LABEL: @unused_result
// CHECK-NEXT: %0 = nn.reduce max %arg0 axis 0
// CHECK-NEXT: %1 = nn.reshape %0
// CHECK-NEXT: return %1
func.func @unused_result(%x: tensor<8xf32>) -> tensor<f32> {
  %lowest = arith.constant dense<0xFF800000> : tensor<f32>
  %0:2 = linalg.reduce ins(%x, %x : tensor<8xf32>, tensor<8xf32>)
      outs(%lowest, %lowest : tensor<f32>, tensor<f32>) dimensions = [0]
      (%a: f32, %b: f32, %best: f32, %other: f32) {
    %1 = arith.maximumf %a, %best : f32
    %2 = arith.divf %other, %b : f32
    linalg.yield %1, %2 : f32, f32
  }
  return %0#0 : tensor<f32>
}

// -----

// nn ops may stand among the others, and what no output needs is not looked at.
// CHECK-LABEL: @mixed
// CHECK-NEXT: %0 = nn.constant dense<[1.000000e+00, 2.000000e+00]>
// CHECK-NEXT: %1 = nn.gelu %arg0
// CHECK-NEXT: %2 = nn.add %1, %0
// CHECK-NEXT: %3 = nn.constant dense<2.500000e-01> : tensor<f32>
// CHECK-NEXT: %4 = nn.mul %2, %3
func.func @mixed(%x: tensor<2xf32>) -> tensor<2xf32> {
  %bias = arith.constant dense_resource<bias> : tensor<2xf32>
  %unused = math.sin %x : tensor<2xf32>
  %wide = arith.constant 0.25 : f64
  %narrow = arith.truncf %wide : f64 to f32
  %scale = tensor.splat %narrow : tensor<2xf32>
  %0 = nn.gelu %x : tensor<2xf32> -> tensor<2xf32>
  %1 = arith.addf %0, %bias : tensor<2xf32>
  %2 = arith.mulf %1, %scale : tensor<2xf32>
  return %2 : tensor<2xf32>
}
{-# dialect_resources: { builtin: { bias: "0x040000000000803F00000040" } } #-}
