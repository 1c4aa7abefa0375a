// RUN: %roundtrip

#rows = #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>
!x = tensor<4x8xf8E4M3FNUZ, {scale = -32}>
!w = tensor<8x2xf8E4M3FNUZ, {scale = 31}>

// CHECK-LABEL: func.func @main
func.func @main(%x: tensor<4x8xf32>, %bare: tensor<4xf8E5M2FNUZ>) -> (tensor<4x2xf16>, tensor<4xf32>) {
  // CHECK: nn.cast %arg0 : tensor<4x8xf32> -> tensor<4x8xf8E4M3FNUZ, {scale = -32 : i64}>
  %0 = nn.cast %x : tensor<4x8xf32> -> !x
  // CHECK: nn.constant dense<1.5{{.*}}> : tensor<8x2xf8E4M3FNUZ, {scale = 31 : i64}>
  %w = nn.constant dense<1.5> : !w
  // CHECK: nn.contract {{.*}} -> tensor<4x2xf16>
  %1 = nn.contract "mk,kn->mn" %0, %w : !x, !w -> tensor<4x2xf16>
  // CHECK: nn.distribute {{.*}} -> tensor<4x8xf8E4M3FNUZ, {layout = #layout, scale = -32 : i64}>
  %2 = nn.distribute %0 : !x -> tensor<4x8xf8E4M3FNUZ, {layout = #rows, scale = -32}>
  // CHECK: nn.cast %arg1 : tensor<4xf8E5M2FNUZ> -> tensor<4xf32>
  %3 = nn.cast %bare : tensor<4xf8E5M2FNUZ> -> tensor<4xf32>
  return %1, %3 : tensor<4x2xf16>, tensor<4xf32>
}
