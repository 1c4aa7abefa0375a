// RUN: ipu-opt %s --split-input-file --ipu-lower --mlir-print-debuginfo=false | FileCheck %s

!h = tensor<8xf32>
!x = tensor<8xf32, #nn.layout<grid [], grain [4], order [d0]>>

// What finds no register is spilled.
// CHECK: #tile.kernel<map add(erf($0:f32), erf($1:f32))>
// CHECK-LABEL: @two_functions_share_a_vertex
func.func @two_functions_share_a_vertex(%p: !h, %q: !h) -> !x {
  %a = nn.distribute %p : !h -> !x
  %b = nn.distribute %q : !h -> !x
  %0 = nn.erf %a : !x -> !x
  %1 = nn.erf %b : !x -> !x
  %2 = nn.add %0, %1 : !x, !x -> !x
  return %2 : !x
}

// -----

!h = tensor<8xf32>
!x = tensor<8xf32, #nn.layout<grid [], grain [4], order [d0]>>

// CHECK-NOT: #tile.kernel<map add(erf($0:f32), erf($1:f32))>
// CHECK-LABEL: @a_small_stack_keeps_them_apart
module attributes {ipu.target = "{ base = 'ipu21', name = 'shallow', memory.stack_bytes = 64 }"} {
  func.func @a_small_stack_keeps_them_apart(%p: !h, %q: !h) -> !x {
    %a = nn.distribute %p : !h -> !x
    %b = nn.distribute %q : !h -> !x
    %0 = nn.erf %a : !x -> !x
    %1 = nn.erf %b : !x -> !x
    %2 = nn.add %0, %1 : !x, !x -> !x
    return %2 : !x
  }
}
