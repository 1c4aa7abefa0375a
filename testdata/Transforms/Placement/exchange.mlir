// RUN: ipu-opt %s --ipu-vertices --ipu-place | FileCheck %s
// RUN: sed '/^  .b = /s/$/ at #tile.per_tile<0: 0x81000>/' %s | not ipu-opt --ipu-vertices --ipu-place 2>&1 | FileCheck %s --check-prefix=PINNED0

// No source of an exchange shares an element with a destination.
// CHECK: tile.buffer {{.*}} at #tile.per_tile<0: 0x80000>
// CHECK-NOT: 0x8{{[0-7]...}}>
// CHECK: tile.exchange
// PINNED0: constraints

!rows = memref<4x8xf32, #nn.layout<grid [d0:2], grain [1, 4], order [d0, d1]>>
!columns = memref<4x8xf32, #nn.layout<grid [d1:2], grain [1, 4], order [d0, d1]>>
tile.vertex @copy #tile.kernel<copy f32>
func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %a = tile.buffer : !rows at #tile.per_tile<0: 0x80000>
  tile.from_host %x to %a : tensor<4x8xf32> to !rows
  %b = tile.buffer : !columns
  tile.exchange [%a to %b : !rows to !columns]
  tile.compute @copy ins(%a : !rows) outs(%b : !columns) over #tile.geometry<local same>
  %y = tile.to_host %b : !columns -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}
