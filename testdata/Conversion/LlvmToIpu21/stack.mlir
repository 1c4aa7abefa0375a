// RUN: not ipu-opt %s --ipu-vertices 2>&1 | FileCheck %s
// RUN: sed 's/stack_bytes = 64/stack_bytes = 1760/' %s | ipu-opt --ipu-vertices

// CHECK: vertex @v needs a `memory.stack_bytes` of {{[0-9]+}}, and shallow has less
!row = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>

module attributes {ipu.target = "{ base = 'ipu21', name = 'shallow', memory.stack_bytes = 64 }"} {
  tile.vertex @v #tile.kernel<map div($0:i64, $1:i64)>

  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
    %a = tile.buffer : !row
    tile.from_host %x to %a : tensor<4xf32> to !row
    %y = tile.to_host %a : !row -> tensor<4xf32>
    return %y : tensor<4xf32>
  }
}
