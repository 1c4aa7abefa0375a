// RUN: ipu-opt %s --ipu-vertices --ipu-place | FileCheck %s
// RUN: sed '/^  .sums = /s/$/ at #tile.per_tile<0: 0x84000>/' %s | not ipu-opt --ipu-vertices --ipu-place 2>&1 | FileCheck %s --check-prefix=PINNED0

// A product's streamed operand shares no element with its sums.
// CHECK: tile.buffer {{.*}} at #tile.per_tile<0: 0x80000>
// CHECK: tile.buffer
// CHECK: tile.buffer {{.*}} at #tile.per_tile<0: 0x{{(8[89a-f]|[9a-e].)...}}>
// PINNED0: constraints

!rows = memref<32x32xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!weights = memref<32x32xf16, #nn.layout<grid [], grain [16, 16], order [d0/16, d1]>>
tile.vertex @amp #tile.kernel<amp f16>
func.func @main(%x: tensor<32x32xf16>) -> tensor<32x32xf16> {
  %a = tile.buffer : !rows at #tile.per_tile<0: 0x80000>
  tile.from_host %x to %a : tensor<32x32xf16> to !rows
  %w = tile.buffer : !weights
  tile.from_host %x to %w : tensor<32x32xf16> to !weights
  %sums = tile.buffer : !rows
  tile.compute @amp ins(%a, %w : !rows, !weights) outs(%sums : !rows) over #tile.geometry<contract ab,bc->ac>
  %y = tile.to_host %sums : !rows -> tensor<32x32xf16>
  return %y : tensor<32x32xf16>
}
