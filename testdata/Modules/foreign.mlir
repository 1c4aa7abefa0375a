// RUN: ipu-opt %s --allow-unregistered-dialect --ipu-rewrite --ipu-precision=precision=f16 | FileCheck %s
// RUN: not ipu-opt %s --allow-unregistered-dialect --ipu-pipeline 2>&1 | FileCheck %s --check-prefix=REFUSED

// The ops on both sides of the foreign one are rewritten, and it keeps its types.
// CHECK-NOT: nn.transpose
// CHECK: nn.tanh {{.*}} {my.note = 7 : i64}
// CHECK: %[[BOTH:.*]]:2 = "my.split"(%{{.*}}) {ways = 2 : i64} : (tensor<4x8xf32>)
// CHECK-NOT: nn.transpose
// CHECK: return %{{.*}}, %[[BOTH]]#1

// REFUSED: foreign.mlir:[[@LINE+7]]:{{.*}}my.split

!x = tensor<4x8xf32>
func.func @main(%x: !x) -> (!x, i32) {
  %0 = nn.transpose %x [1, 0] : !x -> tensor<8x4xf32>
  %1 = nn.transpose %0 [1, 0] : tensor<8x4xf32> -> !x
  %2 = nn.tanh %1 {my.note = 7} : !x -> !x
  %3:2 = "my.split"(%2) {ways = 2} : (!x) -> (!x, i32)
  %4 = nn.transpose %3#0 [1, 0] : !x -> tensor<8x4xf32>
  %5 = nn.transpose %4 [1, 0] : tensor<8x4xf32> -> !x
  %6 = nn.exp %5 : !x -> !x
  return %6, %3#1 : !x, i32
}
