// RUN: ipu-opt %s --split-input-file --convert-linalg-to-nn --verify-diagnostics

// expected-error @+1 {{input "input0" needs a static shape and no encoding, not tensor<?xf32>}}
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = math.exp %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @element_type(%x: tensor<4xf32>) -> tensor<4xbf16> {
  // expected-error @+1 {{'arith.truncf' op needs tensors or scalars of f16, f32, i1, i32, i64 or index, not tensor<4xbf16>}}
  %0 = arith.truncf %x : tensor<4xf32> to tensor<4xbf16>
  return %0 : tensor<4xbf16>
}

// -----

func.func @in_a_body(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%in: f32, %out: f32) {
    // expected-error @+1 {{'math.cbrt' op is not supported: no nn op computes it}}
    %1 = math.cbrt %in : f32
    linalg.yield %1 : f32
  }
  return %0 : tensor<4xf32>
}

// -----

func.func @in_a_named_op(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @+1 {{'linalg.div_unsigned' op holds 'arith.divui', which is not supported}}
  %0 = linalg.div_unsigned ins(%x, %x : tensor<4xi32>, tensor<4xi32>) outs(%x : tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// -----

func.func @order_matters(%x: tensor<4xf32>, %start: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{'linalg.reduce' op is a reduction that is not supported}}
  %0 = linalg.reduce { arith.subf } ins(%x : tensor<4xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %0 : tensor<f32>
}

// -----

func.func @term_uses_the_result(%x: tensor<4xf32>, %start: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{'linalg.reduce' op is a reduction that is not supported}}
  %0 = linalg.reduce ins(%x : tensor<4xf32>) outs(%start : tensor<f32>) dimensions = [0] (%in: f32, %old: f32) {
    %1 = arith.mulf %in, %old : f32
    %2 = arith.addf %1, %old : f32
    linalg.yield %2 : f32
  }
  return %0 : tensor<f32>
}

// -----

func.func @scattering(%x: tensor<4xf32>, %into: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{'linalg.generic' op must write each axis of its result with a loop of its own}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%into : tensor<8xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

func.func @moving_slice(%x: tensor<8xf32>, %at: index) -> tensor<2xf32> {
  // expected-error @+1 {{'tensor.extract_slice' op needs offsets, sizes and strides that are constant}}
  %0 = tensor.extract_slice %x[%at] [2] [1] : tensor<8xf32> to tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @out_of_range(%x: tensor<8xf32>) -> f32 {
  %at = arith.constant -1 : index
  // expected-error @+1 {{'tensor.extract' op cannot be converted: nn.slice reads outside axis 0}}
  %0 = tensor.extract %x[%at] : tensor<8xf32>
  return %0 : f32
}

// -----

func.func @elided() -> tensor<2xf32> {
  // expected-error @+1 {{'arith.constant' op needs `dense<...>`, or a `dense_resource<...>` that is not elided}}
  %0 = arith.constant dense_resource<__elided__> : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// An op with effects is not dropped, though nothing uses it.
func.func @effects(%x: tensor<2xf32>, %holds: i1) -> tensor<2xf32> {
  // expected-error @+1 {{'cf.assert' op is not supported: its condition depends on the data}}
  cf.assert %holds, "never"
  %0 = math.exp %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}
