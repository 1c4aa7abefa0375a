// RUN: ipu-opt %s --ipu-vertices --ipu-place | FileCheck %s
// RUN: sed '/^  .b = /s/$/ at #tile.per_tile<0: 0x71000>/' %s | not ipu-opt --ipu-vertices --ipu-place 2>&1 | FileCheck %s --check-prefix=PINNED0

// A paced cast shares no element with its source.
// CHECK: tile.buffer {{.*}} at #tile.per_tile<0: 0x70000>
// CHECK-NOT: 0x7{{[0-3]...}}>
// CHECK: tile.compute
// PINNED0: constraints

!wide = memref<8x32xf16, #nn.layout<grid [], grain [1, 8], order [d0, d1]>>
!narrow = memref<8x32xf8E4M3FNUZ, #nn.layout<grid [], grain [1, 8], order [d0, d1]>>
tile.vertex @cast #tile.kernel<paced_map f8E4M3FNUZ($0:f16)>
func.func @main(%x: tensor<8x32xf16>) -> tensor<8x32xf8E4M3FNUZ> {
  %a = tile.buffer : !wide at #tile.per_tile<0: 0x70000>
  tile.from_host %x to %a : tensor<8x32xf16> to !wide
  %b = tile.buffer : !narrow
  tile.compute @cast ins(%a : !wide) outs(%b : !narrow)
  %y = tile.to_host %b : !narrow -> tensor<8x32xf8E4M3FNUZ>
  return %y : tensor<8x32xf8E4M3FNUZ>
}
