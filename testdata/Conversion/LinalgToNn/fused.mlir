// RUN: ipu-opt %S/../../Pipeline/Inputs/block.mlir --convert-nn-to-linalg -o %t.mlir
// RUN: ipu-opt %t.mlir --linalg-fuse-elementwise-ops --canonicalize --cse --convert-linalg-to-nn --ipu-rewrite | FileCheck %s

// Upstream's fusion spreads both ops over their neighbours, and adds axes of one element.
// CHECK-NOT: nn.reduce
// CHECK: nn.softmax
// CHECK-NOT: nn.reduce
// CHECK: nn.layer_norm
// CHECK-NOT: nn.reduce
