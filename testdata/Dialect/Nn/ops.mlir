// RUN: %roundtrip

// A layout is printed in its canonical form, under an alias.
// CHECK-DAG: #[[$ROWS:layout[0-9]*]] = #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>
// CHECK-DAG: #[[$PANELS:layout[0-9]*]] = #nn.layout<grid [d0:2, *:3], grain [1, 8], order [d1/8, d0], interleaved>
// CHECK-DAG: #[[$SCALAR:layout[0-9]*]] = #nn.layout<grid [], grain [], order [], spaced>
#rows = #nn.layout<grid[d0 : 4],grain[1,4],
                   order[d0,d1]>
#panels = #nn.layout<grid [d0:2, *:3], grain [1, 8], order [d1/8, d0], interleaved>
#scalar = #nn.layout<grid [], grain [], order [], spaced>

// CHECK-LABEL: func.func @sources
func.func @sources() {
  // CHECK-NEXT: nn.weight "model.onnx" offset 4096 hash "fd06800538d394c2" : tensor<8x16xf32>
  %0 = nn.weight "model.onnx" offset 4096 hash "fd06800538d394c2" : tensor<8x16xf32> loc("w")
  // CHECK-NEXT: nn.weight "a b/\22c\22" offset 0 varint_bytes 9 hash "0" : tensor<3xi64>
  %1 = nn.weight "a b/\"c\"" offset 0 varint_bytes 9 hash "0" : tensor<3xi64>
  // CHECK-NEXT: nn.constant dense<[5.000000e-01, -0.000000e+00, 0x7FC00001]> : tensor<3xf32>
  %2 = nn.constant dense<[0.5, -0.0, 0x7FC00001]> : tensor<3xf32>
  // CHECK-NEXT: nn.constant dense<1.000000e+00> : tensor<512xf16>
  %3 = nn.constant dense<1.0> : tensor<512xf16>
  // CHECK-NEXT: nn.constant dense<-7> : tensor<i32>
  %4 = nn.constant dense<-7> : tensor<i32>
  return
}

// CHECK-LABEL: func.func @elementwise
// CHECK-SAME: (%arg0: tensor<4x8xf32> {nn.name = "x"}, %arg1: tensor<8xf32>) -> (tensor<4x8xf16> {nn.name = "y"})
func.func @elementwise(%x: tensor<4x8xf32> {nn.name = "x"}, %row: tensor<8xf32>)
    -> (tensor<4x8xf16> {nn.name = "y"}) {
  // CHECK-NEXT: nn.sqrt %arg1 : tensor<8xf32> -> tensor<8xf32>
  // CHECK-NEXT: nn.erf %0 :
  // CHECK-NEXT: nn.tanh %1 :
  // CHECK-NEXT: nn.relu %2 :
  // CHECK-NEXT: nn.gelu %3 :
  // CHECK-NEXT: nn.gelu_tanh %4 :
  %0 = nn.sqrt %row : tensor<8xf32> -> tensor<8xf32>
  %1 = nn.erf %0 : tensor<8xf32> -> tensor<8xf32>
  %2 = nn.tanh %1 : tensor<8xf32> -> tensor<8xf32>
  %3 = nn.relu %2 : tensor<8xf32> -> tensor<8xf32>
  %4 = nn.gelu %3 : tensor<8xf32> -> tensor<8xf32>
  %5 = nn.gelu_tanh %4 : tensor<8xf32> -> tensor<8xf32>
  // CHECK-NEXT: nn.sub %5, %arg1 :
  // CHECK-NEXT: nn.mul %6, %arg1 :
  // CHECK-NEXT: nn.div %7, %arg1 :
  // CHECK-NEXT: nn.pow %8, %arg1 :
  // CHECK-NEXT: nn.add %arg0, %9 : tensor<4x8xf32>, tensor<8xf32> -> tensor<4x8xf32>
  %6 = nn.sub %5, %row : tensor<8xf32>, tensor<8xf32> -> tensor<8xf32>
  %7 = nn.mul %6, %row : tensor<8xf32>, tensor<8xf32> -> tensor<8xf32>
  %8 = nn.div %7, %row : tensor<8xf32>, tensor<8xf32> -> tensor<8xf32>
  %9 = nn.pow %8, %row : tensor<8xf32>, tensor<8xf32> -> tensor<8xf32>
  %10 = nn.add %x, %9 : tensor<4x8xf32>, tensor<8xf32> -> tensor<4x8xf32>
  // CHECK-NEXT: nn.cast %10 : tensor<4x8xf32> -> tensor<4x8xf16>
  %11 = nn.cast %10 : tensor<4x8xf32> -> tensor<4x8xf16>
  return %11 : tensor<4x8xf16>
}

// CHECK-LABEL: func.func @combining
func.func @combining(%x: tensor<4x8xf32>, %w: tensor<8x16xf32>, %row: tensor<8xf32>, %ids: tensor<3xi64>) {
  // CHECK-NEXT: nn.contract "mk,kn->mn" %arg0, %arg1 : tensor<4x8xf32>, tensor<8x16xf32> -> tensor<4x16xf32>
  %0 = nn.contract "mk,kn->mn" %x, %w : tensor<4x8xf32>, tensor<8x16xf32> -> tensor<4x16xf32>
  // CHECK-NEXT: nn.contract "mk,kn->nm" %arg0, %arg1 partials : {{.*}} -> tensor<2x16x4xf32>
  %1 = nn.contract "mk,kn->nm" %x, %w partials : tensor<4x8xf32>, tensor<8x16xf32> -> tensor<2x16x4xf32>
  // CHECK-NEXT: nn.sum_partials %1 : tensor<2x16x4xf32> -> tensor<16x4xf32>
  %2 = nn.sum_partials %1 : tensor<2x16x4xf32> -> tensor<16x4xf32>
  // CHECK-NEXT: nn.gather %arg1, %arg3 axis 1 : tensor<8x16xf32>, tensor<3xi64> -> tensor<8x3xf32>
  %3 = nn.gather %w, %ids axis 1 : tensor<8x16xf32>, tensor<3xi64> -> tensor<8x3xf32>
  // CHECK-NEXT: nn.gather %arg1, %arg3 axis 0 partials : {{.*}} -> tensor<4x3x16xf32>
  %4 = nn.gather %w, %ids axis 0 partials : tensor<8x16xf32>, tensor<3xi64> -> tensor<4x3x16xf32>
  // CHECK-NEXT: nn.reduce sum %arg0 axis 0 : tensor<4x8xf32> -> tensor<1x8xf32>
  %5 = nn.reduce sum %x axis 0 : tensor<4x8xf32> -> tensor<1x8xf32>
  // CHECK-NEXT: nn.reduce mean %arg0 axis 1 : tensor<4x8xf32> -> tensor<4x1xf32>
  %6 = nn.reduce mean %x axis 1 : tensor<4x8xf32> -> tensor<4x1xf32>
  // CHECK-NEXT: nn.softmax %arg0 axis 1 : tensor<4x8xf32> -> tensor<4x8xf32>
  %7 = nn.softmax %x axis 1 : tensor<4x8xf32> -> tensor<4x8xf32>
  // CHECK-NEXT: nn.layer_norm %arg0, %arg2, %arg2 epsilon 9.99999996E-13 :
  %8 = nn.layer_norm %x, %row, %row epsilon 1.0e-12 : tensor<4x8xf32>, tensor<8xf32>, tensor<8xf32> -> tensor<4x8xf32>
  // CHECK-NEXT: nn.standardise %arg0 mean 2.500000e-01 epsilon 5.000000e-01 :
  %9 = nn.standardise %x mean 0.25 epsilon 0.5 : tensor<4x8xf32> -> tensor<4x8xf32>
  // CHECK-NEXT: nn.standardise %arg0 centred mean 0.000000e+00 epsilon 5.000000e-01 :
  %10 = nn.standardise %x centred mean 0.0 epsilon 0.5 : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// CHECK-LABEL: func.func @movement
func.func @movement(%x: tensor<4x8xi32>, %one: tensor<i32>) {
  // CHECK-NEXT: nn.transpose %arg0 [1, 0] : tensor<4x8xi32> -> tensor<8x4xi32>
  %0 = nn.transpose %x [1, 0] : tensor<4x8xi32> -> tensor<8x4xi32>
  // CHECK-NEXT: nn.transpose %arg1 [] : tensor<i32> -> tensor<i32>
  %1 = nn.transpose %one [] : tensor<i32> -> tensor<i32>
  // CHECK-NEXT: nn.reshape %arg0 : tensor<4x8xi32> -> tensor<32xi32>
  %2 = nn.reshape %x : tensor<4x8xi32> -> tensor<32xi32>
  // CHECK-NEXT: nn.slice %arg0 starts [3, 0] steps [-1, 2] : tensor<4x8xi32> -> tensor<2x4xi32>
  %3 = nn.slice %x starts [3, 0] steps [-1, 2] : tensor<4x8xi32> -> tensor<2x4xi32>
  // CHECK-NEXT: nn.concat %0, %3 axis 0 : tensor<8x4xi32>, tensor<2x4xi32> -> tensor<10x4xi32>
  %4 = nn.concat %0, %3 axis 0 : tensor<8x4xi32>, tensor<2x4xi32> -> tensor<10x4xi32>
  return
}

// CHECK-LABEL: func.func @placement
func.func @placement(%x: tensor<4x8xf16>, %one: tensor<f32>) {
  // CHECK-NEXT: nn.distribute %arg0 : tensor<4x8xf16> -> tensor<4x8xf16, #[[$ROWS]]>
  %0 = nn.distribute %x : tensor<4x8xf16> -> tensor<4x8xf16, #rows>
  // CHECK-NEXT: nn.relu %0 : tensor<4x8xf16, #[[$ROWS]]> -> tensor<4x8xf16, #[[$ROWS]]>
  %1 = nn.relu %0 : tensor<4x8xf16, #rows> -> tensor<4x8xf16, #rows>
  // CHECK-NEXT: nn.relayout %1 : tensor<4x8xf16, #[[$ROWS]]> -> tensor<4x8xf16, #[[$PANELS]]>
  %2 = nn.relayout %1 : tensor<4x8xf16, #rows> -> tensor<4x8xf16, #panels>
  // CHECK-NEXT: nn.distribute %arg1 : tensor<f32> -> tensor<f32, #[[$SCALAR]]>
  %3 = nn.distribute %one : tensor<f32> -> tensor<f32, #scalar>
  return
}
