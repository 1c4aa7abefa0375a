// Its weights are inputs, so that it needs no file.
func.func @main(%x: tensor<256x256xf16> {nn.name = "x"} loc("x"),
                %up: tensor<256x1024xf16> {nn.name = "up"} loc("up"),
                %down: tensor<1024x256xf16> {nn.name = "down"} loc("down"))
    -> tensor<256x256xf16> {
  %0 = nn.contract "mk,kn->mn" %x, %up
      : tensor<256x256xf16>, tensor<256x1024xf16> -> tensor<256x1024xf16> loc("fc1")
  %1 = nn.gelu %0 : tensor<256x1024xf16> -> tensor<256x1024xf16>
  %2 = nn.contract "mk,kn->mn" %1, %down
      : tensor<256x1024xf16>, tensor<1024x256xf16> -> tensor<256x256xf16> loc("fc2")
  return %2 : tensor<256x256xf16>
}
