func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %0 = nn.transpose %x [1, 0] : tensor<64x64xf32> -> tensor<64x64xf32>
  %1 = nn.add %0, %x : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  return %1 : tensor<64x64xf32>
}
