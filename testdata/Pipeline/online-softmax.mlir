// RUN: ipu compile %s --tiles 4 --budget 192k --emit planned | FileCheck %s
// RUN: ipu run %s --tiles 4 --budget 192k --check --checked
// RUN: ipu run %s --tiles 4 --budget 192k --precision f8 --check --checked

// One head and few queries leave only the keys to stream over.
// CHECK-NOT: nn.softmax
// CHECK: nn.reduce max
// CHECK: nn.exp

!q = tensor<32x9xf32>
!k = tensor<4000x9xf32>
!s = tensor<32x4000xf32>

func.func @main(%q: !q, %k: !k, %v: !k, %mask: tensor<4000xf32>) -> !q {
  %scores = nn.contract "qd,kd->qk" %q, %k : !q, !k -> !s
  %masked = nn.add %scores, %mask : !s, tensor<4000xf32> -> !s
  %shares = nn.softmax %masked axis 1 : !s -> !s
  %y = nn.contract "qk,kd->qd" %shares, %v : !s, !k -> !q
  return %y : !q
}
