// One layer of attention over a cache. `prefill` fills its first rows, and `step` adds one.
!rows = tensor<8x32xf32>
!row = tensor<1x32xf32>
!cache = tensor<16x32xf32>
!weight = tensor<32x32xf32>

nn.state @keys : !cache

func.func @prefill(%x: !rows {nn.name = "prompt"}) {
  %w = nn.random seed 1 deviation 0.2 : !weight
  %new = nn.contract "mk,kn->mn" %x, %w : !rows, !weight -> !rows
  %zero = nn.constant dense<0> : tensor<i32>
  %old = nn.load @keys : !cache
  %keys = nn.update %old, %new at %zero axis 0 : !cache, !rows, tensor<i32> -> !cache
  nn.store %keys to @keys : !cache
  return
}

func.func @step(%x: !row {nn.name = "token"}, %place: tensor<i32> {nn.name = "place"})
    -> (tensor<1x16xf32> {nn.name = "scores"}) {
  %w = nn.random seed 1 deviation 0.2 : !weight
  %new = nn.contract "mk,kn->mn" %x, %w : !row, !weight -> !row
  %old = nn.load @keys : !cache
  %keys = nn.update %old, %new at %place axis 0 : !cache, !row, tensor<i32> -> !cache
  nn.store %keys to @keys : !cache
  %scores = nn.contract "mk,nk->mn" %x, %keys : !row, !cache -> tensor<1x16xf32>
  return %scores : tensor<1x16xf32>
}
