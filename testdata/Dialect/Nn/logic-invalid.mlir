// RUN: ipu-opt %s --split-input-file --verify-diagnostics

func.func @sum_of_bools(%x: tensor<4xi1>) {
  // expected-error @below {{cannot take i1; cast it to i32 or i64 first}}
  %0 = nn.add %x, %x : tensor<4xi1>, tensor<4xi1> -> tensor<4xi1>
  return
}

// -----

func.func @unsigned_comparison(%x: tensor<4xui32>) {
  // expected-error @below {{cannot take ui32}}
  %0 = nn.less %x, %x : tensor<4xui32>, tensor<4xui32> -> tensor<4xi1>
  return
}

// -----

func.func @bool_indices(%x: tensor<4xf32>, %ids: tensor<2xi1>) {
  // expected-error @below {{needs integer indices, not i1}}
  %0 = nn.gather %x, %ids axis 0 : tensor<4xf32>, tensor<2xi1> -> tensor<2xf32>
  return
}

// -----

func.func @float_condition(%x: tensor<4xf32>) {
  // expected-error @below {{needs a condition of i1, not f32}}
  %0 = nn.select %x, %x, %x : tensor<4xf32>, tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @condition_of_another_shape(%c: tensor<3xi1>, %x: tensor<4xf32>) {
  // expected-error @below {{cannot broadcast 3xi1 with 4xf32 and 4xf32}}
  %0 = nn.select %c, %x, %x : tensor<3xi1>, tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @bits_of_floats(%x: tensor<4xf32>) {
  // expected-error @below {{needs integers, not f32}}
  %0 = nn.and %x, %x : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @bits_of_bools(%x: tensor<4xi1>) {
  // expected-error @below {{cannot take i1; cast it to i32 or i64 first}}
  %0 = nn.and %x, %x : tensor<4xi1>, tensor<4xi1> -> tensor<4xi1>
  return
}
