// RUN: ipu-seq-opt %s --split-input-file --verify-diagnostics

func.func @integers(%x: tensor<4xi32>) {
  // expected-error @+1 {{needs rows of f32}}
  %0 = seq.cumsum %x : tensor<4xi32> -> tensor<4xi32>
  return
}

// -----

func.func @too_many(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot take 5 from each row of 4xf32}}
  %0:2 = seq.top_k %x {k = 5} : tensor<4xf32> -> tensor<5xf32>, tensor<5xi64>
  return
}

// -----

func.func @too_wide(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs an f32 cosine and sine for each pair of 4xf32}}
  %0 = seq.rotary %x, %x, %x {scale = 1.0 : f32} : tensor<4xf32>, tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  return
}
