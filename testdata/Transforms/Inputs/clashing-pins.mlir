!row = memref<64xf32, #nn.layout<grid [], grain [4], order [d0]>>

tile.vertex @relu #tile.kernel<map relu($0:f32)>

func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = tile.buffer : !row at #tile.per_tile<0: 0x80000>
  %b = tile.buffer : !row at #tile.per_tile<0: 0x80080>
  tile.from_host %x to %a : tensor<64xf32> to !row
  tile.compute @relu ins(%a : !row) outs(%b : !row)
  %y = tile.to_host %b : !row -> tensor<64xf32>
  return %y : tensor<64xf32>
}
