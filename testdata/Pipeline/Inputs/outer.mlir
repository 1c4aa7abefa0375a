func.func @main(%x: tensor<1024x16xf16>) -> tensor<1024x1024xf16> {
  %0 = nn.contract "mk,nk->mn" %x, %x
      : tensor<1024x16xf16>, tensor<1024x16xf16> -> tensor<1024x1024xf16> loc("gram")
  return %0 : tensor<1024x1024xf16>
}
