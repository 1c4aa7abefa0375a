// RUN: %roundtrip

// CHECK-LABEL: @logic
func.func @logic(%x: tensor<4x8xf32>, %row: tensor<8xf32>, %ids: tensor<8xui32>) {
  // CHECK: nn.exp
  // CHECK: nn.log
  // CHECK: nn.sigmoid
  // CHECK: nn.floor
  %0 = nn.exp %x : tensor<4x8xf32> -> tensor<4x8xf32>
  %1 = nn.log %x : tensor<4x8xf32> -> tensor<4x8xf32>
  %2 = nn.sigmoid %x : tensor<4x8xf32> -> tensor<4x8xf32>
  %3 = nn.floor %x : tensor<4x8xf32> -> tensor<4x8xf32>
  // CHECK: nn.max {{.*}} -> tensor<4x8xf32>
  %4 = nn.max %x, %row : tensor<4x8xf32>, tensor<8xf32> -> tensor<4x8xf32>
  // CHECK: nn.less {{.*}} -> tensor<4x8xi1>
  // CHECK: nn.less_equal {{.*}} -> tensor<8xi1>
  %5 = nn.less %x, %row : tensor<4x8xf32>, tensor<8xf32> -> tensor<4x8xi1>
  %6 = nn.less_equal %row, %row : tensor<8xf32>, tensor<8xf32> -> tensor<8xi1>
  // CHECK: nn.constant dense<[{{\[}}true], [false], [true], [true]]> : tensor<4x1xi1>
  %7 = nn.constant dense<[[true], [false], [true], [true]]> : tensor<4x1xi1>
  // CHECK: nn.min {{.*}} -> tensor<4x8xi1>
  // CHECK: nn.equal {{.*}} -> tensor<4x8xi1>
  %8 = nn.min %6, %7 : tensor<8xi1>, tensor<4x1xi1> -> tensor<4x8xi1>
  %9 = nn.equal %5, %8 : tensor<4x8xi1>, tensor<4x8xi1> -> tensor<4x8xi1>
  // CHECK: nn.select {{.*}} : tensor<4x1xi1>, tensor<8xui32>, tensor<8xui32> -> tensor<4x8xui32>
  %10 = nn.select %7, %ids, %ids : tensor<4x1xi1>, tensor<8xui32>, tensor<8xui32> -> tensor<4x8xui32>
  // CHECK: nn.reduce max
  %11 = nn.reduce max %x axis 1 : tensor<4x8xf32> -> tensor<4x1xf32>
  return
}
