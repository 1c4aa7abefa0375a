// RUN: %roundtrip
// RUN: ipu compile %s --emit placed | FileCheck %s --check-prefix=PLACED
// RUN: ipu run %s --checked
// RUN: ipu run %s --checked --engine instructions

!host = tensor<200x200xf32>
!big = memref<200x200xf32, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
!row = memref<200xf32, #nn.layout<grid [], grain [4], order [d0]>>
!column = memref<200x1xf32, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>

module attributes {ipu.tiles = 1} {
tile.vertex @sum #tile.kernel<reduce f32 by worker of mul($0:f32, $1:f32) where (x:f32) {total = sum(x); out = total}>

// CHECK: tile.repeat 3
// CHECK-NEXT: each %[[W:.*]] = [%{{.*}}, %{{.*}}, %{{.*}}] : memref<200x200xf32, #layout{{.*}}> -> memref<200x1xf32
// CHECK: tile.compute @sum ins(%[[W]],

// A sequence's weights may lie anywhere, here on either side of a pin. Each trip patches its call.
// PLACED: tile.buffer : memref<200xf32, {{.*}}> at #tile.per_tile<0: 0x88000>
// PLACED-COUNT-3: tile.buffer : memref<200x200xf32, {{.*}}> at #tile.per_tile<0: 0x{{.*}}>
func.func @main(%x: tensor<200xf32>) -> tensor<200x1xf32> {
  %row = nn.constant dense<1.0> : tensor<200xf32>
  %column = nn.constant dense<2.0> : tensor<200x1xf32>
  %h0 = nn.add %row, %column : tensor<200xf32>, tensor<200x1xf32> -> !host
  %h1 = nn.mul %row, %column : tensor<200xf32>, tensor<200x1xf32> -> !host
  %h2 = nn.sub %row, %column : tensor<200xf32>, tensor<200x1xf32> -> !host
  %a = tile.buffer : !row at #tile.per_tile<0: 0x88000>
  %w0 = tile.buffer : !big
  %w1 = tile.buffer : !big
  %w2 = tile.buffer : !big
  tile.from_host %x to %a : tensor<200xf32> to !row
  tile.preload %h0 to %w0 : !host to !big
  tile.preload %h1 to %w1 : !host to !big
  tile.preload %h2 to %w2 : !host to !big
  %last = tile.repeat 3 each %w = [%w0, %w1, %w2] : !big -> !column {
    %sums = tile.buffer : !column
    tile.compute @sum ins(%w, %a : !big, !row) outs(%sums : !column)
    tile.yield %sums : !column
  }
  %y = tile.to_host %last : !column -> tensor<200x1xf32>
  return %y : tensor<200x1xf32>
}
}
