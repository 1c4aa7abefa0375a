// The pin cuts free memory in two, and neither part holds 320,000 bytes.
!small = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
!large = memref<80000xf32, #nn.layout<grid [], grain [4], order [d0]>>

func.func @main(%x: tensor<4xf32>, %y: tensor<80000xf32>) -> (tensor<4xf32>, tensor<80000xf32>) {
  %a = tile.buffer : !small at #tile.per_tile<0: 0xa0000>
  %b = tile.buffer : !large
  tile.from_host %x to %a : tensor<4xf32> to !small
  tile.from_host %y to %b : tensor<80000xf32> to !large
  %0 = tile.to_host %a : !small -> tensor<4xf32>
  %1 = tile.to_host %b : !large -> tensor<80000xf32>
  return %0, %1 : tensor<4xf32>, tensor<80000xf32>
}
