// RUN: %roundtrip
// RUN: ipu-opt %s --ipu-rewrite --mlir-print-debuginfo=false | FileCheck %s --check-prefix=UNROLLED

!x = tensor<4x32xf16>
!q = tensor<4x32xf8E4M3FNUZ, {scale = -4}>
!w0 = tensor<32x32xf8E4M3FNUZ, {scale = -9}>
!w1 = tensor<32x32xf8E4M3FNUZ, {scale = -8}>

// CHECK: %[[R:.*]]:2 = nn.repeat 2
// CHECK-NEXT: carry %[[X:.*]] = %arg0 : tensor<4x32xf16>
// CHECK-NEXT: each %[[W:.*]] = [%arg1, %arg2] : tensor<{{.*}}scale = -9 {{.*}}>, tensor<{{.*}}scale = -8 {{.*}}>
// CHECK-NEXT: each %{{.*}} = [%arg3, %arg0] : tensor<4x32xf16> -> (
// CHECK-NEXT: nn.cast %[[X]] {nn.scales = array<i64: -4, -2>}
// CHECK: nn.yield
// CHECK: return %[[R]]#0, %[[R]]#1

// Before planning, a pass leaves the layers unrolled.
// UNROLLED-NOT: nn.repeat
// UNROLLED: nn.cast %arg0 {{.*}} -> tensor<4x32xf8E4M3FNUZ, {scale = -4
// UNROLLED: nn.contract {{.*}}, %arg1
// UNROLLED: %[[Q:.*]] = nn.cast {{.*}} -> tensor<4x32xf8E4M3FNUZ, {scale = -2
// UNROLLED: nn.contract {{.*}} %[[Q]], %arg2
func.func @main(%x: !x, %w0: !w0, %w1: !w1, %bias: !x) -> (!x, tensor<4x32xf8E4M3FNUZ, {scale = -2}>) {
  %r:2 = nn.repeat 2
      carry %h = %x : !x
      each %w = [%w0, %w1] : !w0, !w1
      each %b = [%bias, %x] : !x -> (!x, tensor<4x32xf8E4M3FNUZ, {scale = -2}>) {
    %0 = nn.cast %h {nn.scales = array<i64: -4, -2>} : !x -> !q
    %1 = nn.contract "mk,kn->mn" %0, %w : !q, !w0 -> !x
    %2 = nn.add %1, %b : !x, !x -> !x
    nn.yield %2, %0 : !x, !q
  }
  return %r#0, %r#1 : !x, tensor<4x32xf8E4M3FNUZ, {scale = -2}>
}
