// RUN: ipu-opt %s --cse --canonicalize --symbol-dce --mlir-print-debuginfo=false | FileCheck %s

// Upstream's passes must leave a tile program's meaning alone: equal buffers,
// steps and outputs all stay apart.

!buffer = memref<8xf32, #nn.layout<grid [], grain [4], order [d0]>>

// CHECK: tile.vertex @relu
tile.vertex @relu #tile.kernel<map relu($0:f32)>

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    tile.reserve
// CHECK-NEXT:    %0 = tile.buffer
// CHECK-NEXT:    %1 = tile.buffer
// CHECK-NEXT:    tile.from_host %arg0 to %0
// CHECK-NEXT:    tile.compute @relu ins(%0 {{.*}} outs(%1
// CHECK-NEXT:    tile.compute @relu ins(%0 {{.*}} outs(%1
// CHECK-NEXT:    %2 = tile.to_host %1
// CHECK-NEXT:    %3 = tile.to_host %1
// CHECK-NEXT:    return %2, %3
func.func @main(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  tile.reserve stacks bytes #tile.per_tile<0: 0x600> at #tile.per_tile<0: 0x58000>
  %a = tile.buffer : !buffer
  %b = tile.buffer : !buffer
  tile.from_host %x to %a : tensor<8xf32> to !buffer
  tile.compute @relu ins(%a : !buffer) outs(%b : !buffer)
  tile.compute @relu ins(%a : !buffer) outs(%b : !buffer)
  %first = tile.to_host %b : !buffer -> tensor<8xf32>
  %second = tile.to_host %b : !buffer -> tensor<8xf32>
  return %first, %second : tensor<8xf32>, tensor<8xf32>
}
