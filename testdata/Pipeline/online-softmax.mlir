// RUN: ipu compile %s --tiles 4 --budget 160k --emit planned | FileCheck %s
// RUN: ipu run %s --tiles 4 --budget 160k --check --checked
// RUN: ipu compile %s --tiles 4 --precision f8 --emit precision -o %t.mlir
// RUN: ipu run %t.mlir --budget 160k --check --checked

// One head and few queries leave only the keys to stream over.
// CHECK-NOT: nn.softmax
// CHECK: nn.reduce max
// CHECK: nn.exp

!q = tensor<32x9xf16>
!k = tensor<3000x9xf16>
!s = tensor<32x3000xf16>

func.func @main(%q: !q, %k: !k, %v: !k, %keep: tensor<3000xi1>) -> !q {
  %scores = nn.contract "qd,kd->qk" %q, %k : !q, !k -> !s
  %zero = nn.constant dense<0.0> : tensor<f16>
  %hidden = nn.constant dense<0xFC00> : tensor<f16>
  %mask = nn.select %keep, %zero, %hidden : tensor<3000xi1>, tensor<f16>, tensor<f16> -> tensor<3000xf16>
  %masked = nn.add %scores, %mask : !s, tensor<3000xf16> -> !s
  %shares = nn.softmax %masked axis 1 : !s -> !s
  %y = nn.contract "qk,kd->qd" %shares, %v : !s, !k -> !q
  return %y : !q
}
