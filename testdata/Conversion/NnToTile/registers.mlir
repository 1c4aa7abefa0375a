// RUN: ipu-opt %s --split-input-file --ipu-lower --mlir-print-debuginfo=false | FileCheck %s

!h = tensor<8xf16>
!x = tensor<8xf16, #nn.layout<grid [], grain [4], order [d0]>>

// A GELU needs all eight float registers, so it goes first and nothing can wait through a second.
// CHECK-DAG: #tile.kernel<map gelu($0:f16)>
// CHECK-DAG: #tile.kernel<map add(gelu($0:f16), $1:f16)>
// CHECK-LABEL: @two_gelus_are_split
func.func @two_gelus_are_split(%p: !h, %q: !h) -> !x {
  %a = nn.distribute %p : !h -> !x
  %b = nn.distribute %q : !h -> !x
  %0 = nn.gelu %a : !x -> !x
  %1 = nn.gelu %b : !x -> !x
  %2 = nn.add %0, %1 : !x, !x -> !x
  return %2 : !x
}

// -----

!h = tensor<8xf16>
!x = tensor<8xf16, #nn.layout<grid [], grain [4], order [d0]>>

// CHECK: #tile.kernel<map add(gelu($0:f16), gelu($1:f16))>
// CHECK-LABEL: @two_more_registers_keep_them_together
module attributes {ipu.target = "{ base = 'ipu21', name = 'roomy', registers.float = 10 }"} {
  func.func @two_more_registers_keep_them_together(%p: !h, %q: !h) -> !x {
    %a = nn.distribute %p : !h -> !x
    %b = nn.distribute %q : !h -> !x
    %0 = nn.gelu %a : !x -> !x
    %1 = nn.gelu %b : !x -> !x
    %2 = nn.add %0, %1 : !x, !x -> !x
    return %2 : !x
  }
}
