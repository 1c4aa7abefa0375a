// RUN: ipu-opt --list-rewrites | FileCheck %s --check-prefix=LIST
// RUN: ipu-opt %s --ipu-rewrite="statistics=true disable=commute" 2>&1 >/dev/null | FileCheck %s --implicit-check-not=commute
// RUN: ipu-opt %s --ipu-rewrite=max-nodes=1 2>&1 | FileCheck %s --check-prefixes=LIMIT,KEPT
// RUN: ipu-opt %s --ipu-rewrite=disable=all | FileCheck %s --check-prefix=KEPT

// LIST: transpose-compose same Joins two transposes
// LIST: layer-norm changes Recovers layer norm

// CHECK: rewrites: saturated after
// CHECK-NEXT: run-time ops: 2 before, 0 after
// CHECK: 0 gelu

// LIMIT: warning: rewriting reached the node limit
// KEPT-COUNT-2: nn.transpose
func.func @main(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %0 = nn.transpose %x [1, 0] : tensor<3x5xf32> -> tensor<5x3xf32>
  %1 = nn.transpose %0 [1, 0] : tensor<5x3xf32> -> tensor<3x5xf32>
  return %1 : tensor<3x5xf32>
}
