// RUN: ipu-opt %s --ipu-vertices --ipu-place | FileCheck %s
// RUN: sed '/^  .sums = /s/$/ at #tile.per_tile<0: 0x70000>/' %s | not ipu-opt --ipu-vertices --ipu-place 2>&1 | FileCheck %s --check-prefix=PINNED0
// RUN: sed '/^  .sums = /s/$/ at #tile.per_tile<0: 0x88008>/' %s | not ipu-opt --ipu-vertices --ipu-place 2>&1 | FileCheck %s --check-prefix=PINNED1

// A product's sums lie in interleaved memory, at a multiple of 32 bytes.
// CHECK-COUNT-2: tile.buffer
// CHECK: tile.buffer {{.*}} at #tile.per_tile<0: 0x{{[89a-e]..[02468ace]0}}>
// PINNED0: in 0x80000..0xe8000, at 0x70000: no free address suits
// PINNED1: aligned to 32

!rows = memref<32x32xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!weights = memref<32x32xf16, #nn.layout<grid [], grain [16, 16], order [d0/16, d1]>>
tile.vertex @amp #tile.kernel<amp f16>
func.func @main(%x: tensor<32x32xf16>) -> tensor<32x32xf16> {
  %a = tile.buffer : !rows
  tile.from_host %x to %a : tensor<32x32xf16> to !rows
  %w = tile.buffer : !weights
  tile.from_host %x to %w : tensor<32x32xf16> to !weights
  %sums = tile.buffer : !rows
  tile.compute @amp ins(%a, %w : !rows, !weights) outs(%sums : !rows) over #tile.geometry<contract ab,bc->ac>
  %y = tile.to_host %sums : !rows -> tensor<32x32xf16>
  return %y : tensor<32x32xf16>
}
