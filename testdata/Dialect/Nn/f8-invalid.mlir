// RUN: ipu-opt %s --split-input-file --verify-diagnostics

func.func @scale_too_high(%x: tensor<4x4xf16>) {
  // expected-error @below {{has the scale 32, which is outside -32..=31}}
  %0 = nn.cast %x
      : tensor<4x4xf16> -> tensor<4x4xf8E4M3FNUZ, {scale = 32}>
  return
}

// -----

func.func @scale_too_low(%x: tensor<4x4xf16>) {
  // expected-error @below {{has the scale -33, which is outside -32..=31}}
  %0 = nn.cast %x
      : tensor<4x4xf16> -> tensor<4x4xf8E4M3FNUZ, {scale = -33}>
  return
}

// -----

func.func @fractional_scale(%x: tensor<4x4xf16>) {
  // expected-error @below {{has a type whose scale must be an i32 or an i64}}
  %0 = nn.cast %x
      : tensor<4x4xf16> -> tensor<4x4xf8E4M3FNUZ, {scale = 0.5}>
  return
}

// -----

func.func @misspelt_scale(%x: tensor<4x4xf16>) {
  // expected-error @below {{needs an f8 type with a `scale`}}
  %0 = nn.cast %x
      : tensor<4x4xf16> -> tensor<4x4xf8E4M3FNUZ, {scal = 1}>
  return
}

// -----

func.func @scaled_f16(%x: tensor<4x4xf8E4M3FNUZ, {scale = 0}>) {
  // expected-error @below {{must be a #nn.layout}}
  %0 = nn.cast %x
      : tensor<4x4xf8E4M3FNUZ, {scale = 0}> -> tensor<4x4xf16, {scale = 1}>
  return
}

// -----

func.func @another_f8(%x: tensor<4x4xf16>) {
  // expected-error @below {{i32 or i64, not f8E4M3FN}}
  %0 = nn.cast %x
      : tensor<4x4xf16> -> tensor<4x4xf8E4M3FN>
  return
}

// -----

func.func @f8_to_f8(%x: tensor<4x4xf8E4M3FNUZ, {scale = 0}>) {
  // expected-error @below {{converts f8 only to and from f16 or f32}}
  %0 = nn.cast %x
      : tensor<4x4xf8E4M3FNUZ, {scale = 0}> -> tensor<4x4xf8E4M3FNUZ, {scale = 1}>
  return
}

// -----

func.func @integers_to_f8(%x: tensor<4x4xi32>) {
  // expected-error @below {{converts f8 only to and from f16 or f32}}
  %0 = nn.cast %x
      : tensor<4x4xi32> -> tensor<4x4xf8E4M3FNUZ, {scale = 0}>
  return
}

// -----

func.func @arithmetic(%x: tensor<4x4xf8E4M3FNUZ, {scale = 0}>, %y: tensor<4x4xf8E4M3FNUZ, {scale = 0}>) {
  // expected-error @below {{cannot take f8}}
  %0 = nn.add %x, %y
      : tensor<4x4xf8E4M3FNUZ, {scale = 0}>, tensor<4x4xf8E4M3FNUZ, {scale = 0}> -> tensor<4x4xf8E4M3FNUZ, {scale = 0}>
  return
}

// -----

func.func @mixed_product(%x: tensor<4x4xf8E4M3FNUZ, {scale = 0}>, %y: tensor<4x4xf16>) {
  // expected-error @below {{mixes the element types f8E4M3FNUZ and f16}}
  %0 = nn.contract "mk,kn->mn" %x, %y
      : tensor<4x4xf8E4M3FNUZ, {scale = 0}>, tensor<4x4xf16> -> tensor<4x4xf16>
  return
}

// -----

func.func @mixed_formats(%x: tensor<4x4xf8E4M3FNUZ, {scale = 0}>, %y: tensor<4x4xf8E5M2FNUZ, {scale = 0}>) {
  // expected-error @below {{mixes the element types f8E4M3FNUZ and f8E5M2FNUZ}}
  %0 = nn.contract "mk,kn->mn" %x, %y
      : tensor<4x4xf8E4M3FNUZ, {scale = 0}>, tensor<4x4xf8E5M2FNUZ, {scale = 0}> -> tensor<4x4xf16>
  return
}

// -----

func.func @sum_too_low(%x: tensor<4x4xf8E4M3FNUZ, {scale = -16}>, %y: tensor<4x4xf8E4M3FNUZ, {scale = -17}>) {
  // expected-error @below {{has scales that add up to -33}}
  %0 = nn.contract "mk,kn->mn" %x, %y
      : tensor<4x4xf8E4M3FNUZ, {scale = -16}>, tensor<4x4xf8E4M3FNUZ, {scale = -17}> -> tensor<4x4xf16>
  return
}

// -----

func.func @sum_too_high(%x: tensor<4x4xf8E4M3FNUZ, {scale = 16}>, %y: tensor<4x4xf8E4M3FNUZ, {scale = 16}>) {
  // expected-error @below {{has scales that add up to 32}}
  %0 = nn.contract "mk,kn->mn" %x, %y
      : tensor<4x4xf8E4M3FNUZ, {scale = 16}>, tensor<4x4xf8E4M3FNUZ, {scale = 16}> -> tensor<4x4xf16>
  return
}

// -----

func.func @wide_sums(%x: tensor<4x4xf8E4M3FNUZ, {scale = 0}>, %y: tensor<4x4xf8E4M3FNUZ, {scale = 0}>) {
  // expected-error @below {{yields 4x4xf16}}
  %0 = nn.contract "mk,kn->mn" %x, %y
      : tensor<4x4xf8E4M3FNUZ, {scale = 0}>, tensor<4x4xf8E4M3FNUZ, {scale = 0}> -> tensor<4x4xf32>
  return
}

// -----

func.func @rescaling_move(%x: tensor<4x4xf8E4M3FNUZ, {scale = 2}>) {
  // expected-error @below {{yields 4x4xf8E4M3FNUZ[2]}}
  %0 = nn.transpose %x [1, 0]
      : tensor<4x4xf8E4M3FNUZ, {scale = 2}> -> tensor<4x4xf8E4M3FNUZ, {scale = 3}>
  return
}

// -----

func.func @joined_scales(%x: tensor<4x4xf8E4M3FNUZ, {scale = 2}>, %y: tensor<4x4xf8E4M3FNUZ, {scale = 3}>) {
  // expected-error @below {{mixes the element types f8E4M3FNUZ[2] and f8E4M3FNUZ[3]}}
  %0 = nn.concat %x, %y axis 0
      : tensor<4x4xf8E4M3FNUZ, {scale = 2}>, tensor<4x4xf8E4M3FNUZ, {scale = 3}> -> tensor<8x4xf8E4M3FNUZ, {scale = 2}>
  return
}
