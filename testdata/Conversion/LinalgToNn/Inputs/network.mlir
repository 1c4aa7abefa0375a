// A small vision transformer in tosa. python/tests/test_linalg.py replaces each 0.125 with
// seeded weights.
func.func @main(%image: tensor<1x16x16x3xf32> {nn.name = "image"},
                %positions: tensor<1x16xi32> {nn.name = "positions"})
    -> (tensor<1x16x10xf32> {nn.name = "logits"}) {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %shift = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>

  // A convolution, a ReLU, a maximum pool, a depthwise convolution and an average pool.
  %filters = "tosa.const"() {values = dense<0.125> : tensor<16x3x3x3xf32>} : () -> tensor<16x3x3x3xf32>
  %bias = "tosa.const"() {values = dense<0.125> : tensor<16xf32>} : () -> tensor<16xf32>
  %conv = tosa.conv2d %image, %filters, %bias, %zero, %zero
      {acc_type = f32, dilation = array<i64: 1, 1>,
       pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
      : (tensor<1x16x16x3xf32>, tensor<16x3x3x3xf32>, tensor<16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x16x16x16xf32>
  %relu = tosa.clamp %conv {min_val = 0.0 : f32, max_val = 3.40282347E+38 : f32}
      : (tensor<1x16x16x16xf32>) -> tensor<1x16x16x16xf32>
  %pooled = tosa.max_pool2d %relu
      {kernel = array<i64: 3, 3>, pad = array<i64: 1, 0, 1, 0>, stride = array<i64: 2, 2>}
      : (tensor<1x16x16x16xf32>) -> tensor<1x8x8x16xf32>
  %taps = "tosa.const"() {values = dense<0.125> : tensor<3x3x16x1xf32>} : () -> tensor<3x3x16x1xf32>
  %depthwise = tosa.depthwise_conv2d %pooled, %taps, %bias, %zero, %zero
      {acc_type = f32, dilation = array<i64: 1, 1>,
       pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
      : (tensor<1x8x8x16xf32>, tensor<3x3x16x1xf32>, tensor<16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x8x8x16xf32>
  %averaged = tosa.avg_pool2d %depthwise, %zero, %zero
      {acc_type = f32, kernel = array<i64: 3, 3>,
       pad = array<i64: 1, 0, 1, 0>, stride = array<i64: 2, 2>}
      : (tensor<1x8x8x16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x4x4x16xf32>

  // Each pixel becomes a token, with its position's embedding.
  %sequence = tosa.const_shape {values = dense<[1, 16, 16]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %pixels = tosa.reshape %averaged, %sequence
      : (tensor<1x4x4x16xf32>, !tosa.shape<3>) -> tensor<1x16x16xf32>
  %table = "tosa.const"() {values = dense<0.125> : tensor<1x16x16xf32>} : () -> tensor<1x16x16xf32>
  %places = tosa.gather %table, %positions
      : (tensor<1x16x16xf32>, tensor<1x16xi32>) -> tensor<1x16x16xf32>
  %tokens = tosa.add %pixels, %places
      : (tensor<1x16x16xf32>, tensor<1x16x16xf32>) -> tensor<1x16x16xf32>

  // A layer norm.
  %share = "tosa.const"() {values = dense<0.0625> : tensor<1x1x1xf32>} : () -> tensor<1x1x1xf32>
  %epsilon = "tosa.const"() {values = dense<1.0e-5> : tensor<1x1x1xf32>} : () -> tensor<1x1x1xf32>
  %gain = "tosa.const"() {values = dense<0.125> : tensor<1x1x16xf32>} : () -> tensor<1x1x16xf32>
  %offset = "tosa.const"() {values = dense<0.125> : tensor<1x1x16xf32>} : () -> tensor<1x1x16xf32>
  %sum = tosa.reduce_sum %tokens {axis = 2 : i32} : (tensor<1x16x16xf32>) -> tensor<1x16x1xf32>
  %mean = tosa.mul %sum, %share, %shift
      : (tensor<1x16x1xf32>, tensor<1x1x1xf32>, tensor<1xi8>) -> tensor<1x16x1xf32>
  %centred = tosa.sub %tokens, %mean
      : (tensor<1x16x16xf32>, tensor<1x16x1xf32>) -> tensor<1x16x16xf32>
  %squares = tosa.mul %centred, %centred, %shift
      : (tensor<1x16x16xf32>, tensor<1x16x16xf32>, tensor<1xi8>) -> tensor<1x16x16xf32>
  %spread = tosa.reduce_sum %squares {axis = 2 : i32} : (tensor<1x16x16xf32>) -> tensor<1x16x1xf32>
  %variance = tosa.mul %spread, %share, %shift
      : (tensor<1x16x1xf32>, tensor<1x1x1xf32>, tensor<1xi8>) -> tensor<1x16x1xf32>
  %safe = tosa.add %variance, %epsilon
      : (tensor<1x16x1xf32>, tensor<1x1x1xf32>) -> tensor<1x16x1xf32>
  %inverse = tosa.rsqrt %safe : (tensor<1x16x1xf32>) -> tensor<1x16x1xf32>
  %unit = tosa.mul %centred, %inverse, %shift
      : (tensor<1x16x16xf32>, tensor<1x16x1xf32>, tensor<1xi8>) -> tensor<1x16x16xf32>
  %scaled = tosa.mul %unit, %gain, %shift
      : (tensor<1x16x16xf32>, tensor<1x1x16xf32>, tensor<1xi8>) -> tensor<1x16x16xf32>
  %x = tosa.add %scaled, %offset : (tensor<1x16x16xf32>, tensor<1x1x16xf32>) -> tensor<1x16x16xf32>

  // Attention with two heads, and a residual.
  %heads = tosa.const_shape {values = dense<[16, 2, 8]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %wq = "tosa.const"() {values = dense<0.125> : tensor<1x16x16xf32>} : () -> tensor<1x16x16xf32>
  %q0 = tosa.matmul %x, %wq, %zero, %zero
      : (tensor<1x16x16xf32>, tensor<1x16x16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x16x16xf32>
  %q1 = tosa.reshape %q0, %heads : (tensor<1x16x16xf32>, !tosa.shape<3>) -> tensor<16x2x8xf32>
  %q = tosa.transpose %q1 {perms = array<i32: 1, 0, 2>} : (tensor<16x2x8xf32>) -> tensor<2x16x8xf32>
  %wk = "tosa.const"() {values = dense<0.125> : tensor<1x16x16xf32>} : () -> tensor<1x16x16xf32>
  %k0 = tosa.matmul %x, %wk, %zero, %zero
      : (tensor<1x16x16xf32>, tensor<1x16x16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x16x16xf32>
  %k1 = tosa.reshape %k0, %heads : (tensor<1x16x16xf32>, !tosa.shape<3>) -> tensor<16x2x8xf32>
  %k = tosa.transpose %k1 {perms = array<i32: 1, 2, 0>} : (tensor<16x2x8xf32>) -> tensor<2x8x16xf32>
  %wv = "tosa.const"() {values = dense<0.125> : tensor<1x16x16xf32>} : () -> tensor<1x16x16xf32>
  %v0 = tosa.matmul %x, %wv, %zero, %zero
      : (tensor<1x16x16xf32>, tensor<1x16x16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x16x16xf32>
  %v1 = tosa.reshape %v0, %heads : (tensor<1x16x16xf32>, !tosa.shape<3>) -> tensor<16x2x8xf32>
  %v = tosa.transpose %v1 {perms = array<i32: 1, 0, 2>} : (tensor<16x2x8xf32>) -> tensor<2x16x8xf32>
  %scores = tosa.matmul %q, %k, %zero, %zero
      : (tensor<2x16x8xf32>, tensor<2x8x16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x16x16xf32>
  %top = tosa.reduce_max %scores {axis = 2 : i32} : (tensor<2x16x16xf32>) -> tensor<2x16x1xf32>
  %shifted = tosa.sub %scores, %top
      : (tensor<2x16x16xf32>, tensor<2x16x1xf32>) -> tensor<2x16x16xf32>
  %powers = tosa.exp %shifted : (tensor<2x16x16xf32>) -> tensor<2x16x16xf32>
  %total = tosa.reduce_sum %powers {axis = 2 : i32} : (tensor<2x16x16xf32>) -> tensor<2x16x1xf32>
  %each = tosa.reciprocal %total : (tensor<2x16x1xf32>) -> tensor<2x16x1xf32>
  %shares = tosa.mul %powers, %each, %shift
      : (tensor<2x16x16xf32>, tensor<2x16x1xf32>, tensor<1xi8>) -> tensor<2x16x16xf32>
  %mixed = tosa.matmul %shares, %v, %zero, %zero
      : (tensor<2x16x16xf32>, tensor<2x16x8xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x16x8xf32>
  %back = tosa.transpose %mixed {perms = array<i32: 1, 0, 2>}
      : (tensor<2x16x8xf32>) -> tensor<16x2x8xf32>
  %joined = tosa.reshape %back, %sequence
      : (tensor<16x2x8xf32>, !tosa.shape<3>) -> tensor<1x16x16xf32>
  %h = tosa.add %tokens, %joined : (tensor<1x16x16xf32>, tensor<1x16x16xf32>) -> tensor<1x16x16xf32>

  // An MLP with a sigmoid gate.
  %up = "tosa.const"() {values = dense<0.125> : tensor<1x16x64xf32>} : () -> tensor<1x16x64xf32>
  %down = "tosa.const"() {values = dense<0.125> : tensor<1x64x10xf32>} : () -> tensor<1x64x10xf32>
  %wide = tosa.matmul %h, %up, %zero, %zero
      : (tensor<1x16x16xf32>, tensor<1x16x64xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x16x64xf32>
  %gate = tosa.sigmoid %wide : (tensor<1x16x64xf32>) -> tensor<1x16x64xf32>
  %active = tosa.mul %wide, %gate, %shift
      : (tensor<1x16x64xf32>, tensor<1x16x64xf32>, tensor<1xi8>) -> tensor<1x16x64xf32>
  %logits = tosa.matmul %active, %down, %zero, %zero
      : (tensor<1x16x64xf32>, tensor<1x64x10xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x16x10xf32>
  return %logits : tensor<1x16x10xf32>
}
