// What is valid op by op, and would run wrongly or not at all.
// RUN: ipu-opt %s --split-input-file --verify-diagnostics

!rows = memref<4x8xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @main(%x: tensor<4x8xf32>) {
  %a = tile.buffer : !rows
  // expected-error @+1 {{is read before it is written}}
  tile.compute @relu ins(%a : !rows) outs(%a : !rows)
  return
}

// -----

!rows = memref<4x8xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
!wide = memref<4x16xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
tile.vertex @copy #tile.kernel<copy f32>
func.func @main(%x: tensor<4x8xf32>) {
  %a = tile.buffer : !rows
  tile.from_host %x to %a : tensor<4x8xf32> to !rows
  %b = tile.buffer : !wide
  tile.compute @copy ins(%a : !rows) outs(%b : !wide) over #tile.geometry<local insert d1 at 8>
  // expected-error @+1 {{only part of it is written}}
  tile.compute @relu ins(%b : !wide) outs(%b : !wide)
  return
}

// -----

!rows = memref<4x8xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
!columns = memref<4x8xf32, #nn.layout<grid [d1:2], grain [1, 4], order [d0, d1]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
tile.vertex @copy #tile.kernel<copy f32>
func.func @main(%x: tensor<4x8xf32>) {
  %a = tile.buffer : !rows
  tile.from_host %x to %a : tensor<4x8xf32> to !rows
  %b = tile.buffer : !columns
  // expected-error @+1 {{needs an exchange}}
  tile.compute @copy ins(%a : !rows) outs(%b : !columns) over #tile.geometry<local same>
  tile.compute @relu ins(%b : !columns) outs(%b : !columns)
  return
}

// -----

!rows = memref<4x8xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
!columns = memref<4x8xf32, #nn.layout<grid [d1:2], grain [1, 4], order [d0, d1]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @main(%x: tensor<4x8xf32>) {
  %a = tile.buffer : !rows
  tile.from_host %x to %a : tensor<4x8xf32> to !rows
  %b = tile.buffer : !columns
  // expected-error @+1 {{needs a local copy}}
  tile.exchange [%a to %b : !rows to !columns]
  tile.compute @relu ins(%b : !columns) outs(%b : !columns)
  return
}

// -----

!rows = memref<4x8xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
tile.vertex @copy #tile.kernel<copy f32>
func.func @main(%x: tensor<4x8xf32>) {
  %a = tile.buffer : !rows
  tile.from_host %x to %a : tensor<4x8xf32> to !rows
  // expected-error @+1 {{writes over its own input}}
  tile.compute @copy ins(%a : !rows) outs(%a : !rows) over #tile.geometry<local slice [3:-1, 0:1]>
  return
}

// -----

!rows = memref<4x8xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
tile.vertex @rows #tile.kernel<mine f32 by worker of $0:f32 where (x:f32) {out = exp(x); total = sum(out); out = div(x, total)}>
func.func @main(%x: tensor<4x8xf32>) {
  %a = tile.buffer : !rows
  tile.from_host %x to %a : tensor<4x8xf32> to !rows
  // expected-error @+1 {{writes over its own input}}
  tile.compute @rows ins(%a : !rows) outs(%a : !rows)
  return
}

// -----

!rows = memref<4x8xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @main(%x: tensor<4x8xf32>) {
  %k = nn.constant dense<1.0> : tensor<4x8xf32>
  %a = tile.buffer : !rows
  tile.preload %k to %a : tensor<4x8xf32> to !rows
  // expected-error @+1 {{writes to a weight}}
  tile.compute @relu ins(%a : !rows) outs(%a : !rows)
  return
}

// -----

!rows = memref<4x8xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
func.func @main(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{usable memory}}
  %a = tile.buffer : !rows at #tile.per_tile<0: 0x100>
  return
}

// -----

!rows = memref<4x8xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
func.func @main(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{on tile 2, the address 0x80002 is not a multiple of 8}}
  %a = tile.buffer : !rows at #tile.per_tile<0: 0x80000, 2: 0x80002>
  return
}

// -----

!x = memref<4x20xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!w = memref<20x16xf16, #nn.layout<grid [], grain [16, 16], order [d0/16, d1]>>
!y = memref<4x16xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0], interleaved>>
tile.vertex @exp #tile.kernel<map exp($0:f16)>
tile.vertex @amp #tile.kernel<amp f16>
func.func @main(%x: tensor<4x20xf16>, %w: tensor<20x16xf16>) {
  %a = tile.buffer : !x
  %b = tile.buffer : !w
  %c = tile.buffer : !y
  tile.from_host %x to %a : tensor<4x20xf16> to !x
  tile.from_host %w to %b : tensor<20x16xf16> to !w
  tile.compute @exp ins(%a : !x) outs(%a : !x)
  // expected-error @+1 {{sums the padding of input 0}}
  tile.compute @amp ins(%a, %b : !x, !w) outs(%c : !y) over #tile.geometry<contract ab,bc->ac>
  return
}

// -----

!a = tensor<4x8xf32, #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>>
!b = tensor<4x8xf32, #nn.layout<grid [d1:2], grain [1, 4], order [d0, d1]>>
func.func @main(%x: tensor<4x8xf32>) -> !b {
  %0 = nn.distribute %x : tensor<4x8xf32> -> !a
  // expected-error @+1 {{is not cut like the output}}
  %1 = nn.relu %0 : !a -> !b
  return %1 : !b
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{`ipu.precision` means nothing here}}
  %0 = nn.relu %x {ipu.precision = "f16"} : tensor<4xf32> -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @+1 {{`ipu.tiles` means nothing here}}
func.func @main(%x: tensor<4xf32> {ipu.tiles = 4}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

module attributes {ipu.precison = "f16"} {
  // expected-error @+1 {{there is no setting `ipu.precison`}}
  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
    return %x : tensor<4xf32>
  }
}
