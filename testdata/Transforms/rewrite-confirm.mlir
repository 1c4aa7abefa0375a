// By the estimate, the scale is cheaper on the smaller operand. There it needs a launch of its own.
// RUN: ipu-opt %s --ipu-rewrite="tiles=4 host-layout=packed confirm=false" | FileCheck %s --check-prefix=MOVED
// RUN: ipu-opt %s --ipu-rewrite="tiles=4 host-layout=packed statistics=true" 2>&1 | FileCheck %s --check-prefix=KEPT

// MOVED: nn.mul
// MOVED: nn.contract

// KEPT: the graph as written has the better plan, so it is kept
// KEPT: nn.contract
// KEPT: nn.mul

// A sweep has the same choice as a compile.
// RUN: ipu compile %s --tiles 4 --host-layout packed --disable all --json > %t.json
// RUN: ipu compile %s --tiles 4 --host-layout packed --json >> %t.json
// RUN: ipu sweep %s --tiles 4 --host-layout packed --budgets default --json >> %t.json
// RUN: FileCheck %s < %t.json
// CHECK: "cycles": [[CYCLES:[0-9]+]],
// CHECK-COUNT-2: "cycles": [[CYCLES]],

// The trials say nothing.
// RUN: ipu compile %s --tiles 4 --precision f8 2>&1 | FileCheck %s --check-prefix=ONCE
// RUN: ipu sweep %s --tiles 4 --precision f8 2>&1 | FileCheck %s --check-prefix=ONCE
// ONCE: warning: f8 scales come from seeded
// ONCE-NOT: warning
func.func @main(%x: tensor<32x4xf32>, %y: tensor<4x8xf32>) -> tensor<32x8xf32> {
  %0 = nn.contract "mk,kn->mn" %x, %y : tensor<32x4xf32>, tensor<4x8xf32> -> tensor<32x8xf32>
  %half = nn.constant dense<0.5> : tensor<f32>
  %1 = nn.mul %0, %half : tensor<32x8xf32>, tensor<f32> -> tensor<32x8xf32>
  %2 = nn.relu %1 : tensor<32x8xf32> -> tensor<32x8xf32>
  return %2 : tensor<32x8xf32>
}
