// A small transformer block, spelt as an exporter would: a look-up, one head of
// masked attention, and a layer norm in pieces.
func.func @main(%ids: tensor<6xi64> {nn.name = "ids"} loc("ids"),
                %mask: tensor<6xf32> {nn.name = "mask"} loc("mask"))
    -> (tensor<6x20xf32> {nn.name = "y"}) {
  %rows = nn.constant dense<[[-1.5], [0.5], [2.0], [-0.25], [1.0], [-3.0], [0.125], [-0.75],
      [4.0], [-0.5]]> : tensor<10x1xf32> loc("rows")
  %columns = nn.constant dense<[0.5, -1.0, 0.25, 2.0, -0.125, 0.75, -0.5, 1.5, -0.25, 0.125,
      1.0, -2.0, 0.375, -0.75, 3.0, -1.5, 0.625, -0.375, 1.25, -3.0]> : tensor<20xf32> loc("columns")
  %outer = nn.mul %rows, %columns : tensor<10x1xf32>, tensor<20xf32> -> tensor<10x20xf32> loc("outer")
  %table = nn.tanh %outer : tensor<10x20xf32> -> tensor<10x20xf32> loc("table")
  %x = nn.gather %table, %ids axis 0
      : tensor<10x20xf32>, tensor<6xi64> -> tensor<6x20xf32> loc("embed")
  %keys = nn.transpose %x [1, 0] : tensor<6x20xf32> -> tensor<20x6xf32> loc("keys")
  %scores = nn.contract "mk,kn->mn" %x, %keys
      : tensor<6x20xf32>, tensor<20x6xf32> -> tensor<6x6xf32> loc("scores")
  %masked = nn.add %scores, %mask : tensor<6x6xf32>, tensor<6xf32> -> tensor<6x6xf32> loc("masked")
  %weights = nn.softmax %masked axis 1 : tensor<6x6xf32> -> tensor<6x6xf32> loc("softmax")
  %context = nn.contract "mk,kn->mn" %weights, %x
      : tensor<6x6xf32>, tensor<6x20xf32> -> tensor<6x20xf32> loc("context")

  %mean = nn.reduce mean %context axis 1 : tensor<6x20xf32> -> tensor<6x1xf32> loc("mean")
  %centred = nn.sub %context, %mean
      : tensor<6x20xf32>, tensor<6x1xf32> -> tensor<6x20xf32> loc("centred")
  %square = nn.mul %centred, %centred
      : tensor<6x20xf32>, tensor<6x20xf32> -> tensor<6x20xf32> loc("square")
  %variance = nn.reduce mean %square axis 1 : tensor<6x20xf32> -> tensor<6x1xf32> loc("variance")
  %epsilon = nn.constant dense<1.0e-5> : tensor<f32> loc("epsilon")
  %safe = nn.add %variance, %epsilon : tensor<6x1xf32>, tensor<f32> -> tensor<6x1xf32> loc("safe")
  %deviation = nn.sqrt %safe : tensor<6x1xf32> -> tensor<6x1xf32> loc("deviation")
  %y = nn.div %centred, %deviation : tensor<6x20xf32>, tensor<6x1xf32> -> tensor<6x20xf32> loc("norm")
  return %y : tensor<6x20xf32> loc(unknown)
} loc(unknown)
