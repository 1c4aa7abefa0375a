// RUN: ipu-opt %s --split-input-file --verify-diagnostics

func.func @more_than_a_row(%x: tensor<2x4xf32>) {
  // expected-error @below {{cannot take 5 from each row of 2x4xf32}}
  %0 = nn.top_k %x {k = 5} : tensor<2x4xf32> -> tensor<2x5xi32>
  return
}

// -----

func.func @none(%x: tensor<4xf32>) {
  // expected-error @below {{cannot take 0 from each row of 4xf32}}
  %0 = nn.top_k %x {k = 0} : tensor<4xf32> -> tensor<1xi32>
  return
}

// -----

func.func @of_a_scalar(%x: tensor<f32>) {
  // expected-error @below {{cannot take 1 from each row of f32}}
  %0 = nn.top_k %x {k = 1} : tensor<f32> -> tensor<1xi32>
  return
}

// -----

func.func @of_bools(%x: tensor<4xi1>) {
  // expected-error @below {{cannot take i1; cast it first}}
  %0 = nn.top_k %x {k = 1} : tensor<4xi1> -> tensor<1xi32>
  return
}

// -----

func.func @past_what_f32_counts(%x: tensor<16777217xf32>) {
  // expected-error @below {{takes rows of at most 16777216 elements}}
  %0 = nn.top_k %x {k = 1} : tensor<16777217xf32> -> tensor<1xi32>
  return
}

// -----

func.func @without_k(%x: tensor<4xf32>) {
  // expected-error @below {{`k`}}
  %0 = nn.top_k %x : tensor<4xf32> -> tensor<1xi32>
  return
}

// -----

func.func @values_for_places(%x: tensor<4xf32>) {
  // expected-error @below {{2xi32}}
  %0 = nn.top_k %x {k = 2} : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @two_operands(%x: tensor<4xf32>) {
  // expected-error @below {{cannot take 2 operands}}
  %0 = nn.top_k %x, %x {k = 1} : tensor<4xf32>, tensor<4xf32> -> tensor<1xi32>
  return
}
