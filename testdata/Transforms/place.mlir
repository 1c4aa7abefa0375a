// RUN: ipu-opt %s --ipu-vertices --ipu-place --mlir-print-debuginfo=false | FileCheck %s
// RUN: not ipu-opt %s --ipu-place 2>&1 | FileCheck %s --check-prefix=EARLY
// RUN: ipu run %s --checked

// EARLY: vertex @relu has no code size; run ipu-vertices first

// Two of these fill a tile, so the third must take the place of the first.
!half = memref<2x60000xf32, #nn.layout<grid [d0:2], grain [1, 4], order [d0, d1]>>
!fast = memref<2x60000xf32, #nn.layout<grid [d0:2], grain [1, 4], order [d0, d1], interleaved>>
!pinned = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>

tile.vertex @relu #tile.kernel<map relu($0:f32)>

// CHECK: tile.reserve stacks bytes #tile.per_tile<0: 0x6e0>
// CHECK: tile.reserve code bytes {{.*}} at #tile.per_tile<0: 0x58000>
// CHECK: tile.reserve exchange_programs
// CHECK: tile.buffer {{.*}} at #tile.per_tile<0: 0xe7ba0>
// CHECK: tile.buffer {{.*}} at #tile.per_tile<0: [[FIRST:0x[5-7]....]]
// CHECK: tile.buffer {{.*}} at #tile.per_tile<0: 0x{{[89a]....}}
// CHECK: tile.buffer {{.*}} at #tile.per_tile<0: [[FIRST]]
func.func @main(%x: tensor<2x60000xf32>, %small: tensor<4xf32>) -> (tensor<2x60000xf32>, tensor<4xf32>) {
  %pinned = tile.buffer : !pinned at #tile.per_tile<0: 0xe7ba0>
  %a = tile.buffer : !half
  %b = tile.buffer : !fast
  %c = tile.buffer : !half
  tile.from_host %small to %pinned : tensor<4xf32> to !pinned
  tile.from_host %x to %a : tensor<2x60000xf32> to !half
  tile.compute @relu ins(%a : !half) outs(%b : !fast)
  tile.compute @relu ins(%b : !fast) outs(%c : !half)
  %0 = tile.to_host %c : !half -> tensor<2x60000xf32>
  %1 = tile.to_host %pinned : !pinned -> tensor<4xf32>
  return %0, %1 : tensor<2x60000xf32>, tensor<4xf32>
}
