// RUN: ipu compile %s --emit asm | FileCheck %s
// RUN: ipu run %s --checked --engine instructions --source %S/Inputs/squares.mlir --check | FileCheck %s --check-prefix=RAN

// Mistakes in the first kernel.
// RUN: sed 's/fmul float/fmul i32/' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: sed 's/, i32 %x_width//' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=SIGNATURE
// RUN: sed 's/icmp eq i32 %next, %width/fcmp oeq float %value, 0.0/' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=BRANCH

// CHECK-LABEL: plain.worker0:
// CHECK: // loop: 8 bundles, 8 turns a trip
// CHECK-NEXT: mul
// CHECK-NEXT: add
// CHECK-NEXT: ld32
// CHECK-LABEL: tuned.worker0:
// CHECK: // loop: 3 bundles, 3 turns a trip
// CHECK-NEXT: rpt
// CHECK-NEXT: ld64step
// CHECK-NEXT: f32v2mul
// CHECK-NEXT: st64step

// RAN: agrees with the reference interpreter
// SYNTAX: vertex @plain has LLVM IR that is not valid
// SIGNATURE: must define `void @row` of 2 `ptr` and then 2 `i32`
// BRANCH: vertex @plain branches on data, so its cycles are not known

tile.vertex @plain #tile.kernel<plain f32 from f32 in llvm
  define void @row(ptr %out, ptr %x, i32 %width, i32 %x_width) {
  entry:
    br label %element
  element:
    %i = phi i32 [0, %entry], [%next, %element]
    %from = getelementptr float, ptr %x, i32 %i
    %value = load float, ptr %from
    %square = fmul float %value, %value
    %to = getelementptr float, ptr %out, i32 %i
    store float %square, ptr %to
    %next = add i32 %i, 1
    %done = icmp eq i32 %next, %width
    br i1 %done, label %exit, label %element
  exit:
    ret void
  }>

tile.vertex @tuned #tile.kernel<tuned f32 from f32 in llvm
  define void @row(ptr %out, ptr %x, i32 %width, i32 %x_width) {
  entry:
    %end = sub i32 %width, 1
    %last = lshr i32 %end, 1
    br label %pair
  pair:
    %left = phi i32 [%last, %entry], [%fewer, %pair]
    %from = phi ptr [%x, %entry], [%next_from, %pair]
    %to = phi ptr [%out, %entry], [%next_to, %pair]
    %values = load <2 x float>, ptr %from, align 8
    %squares = fmul <2 x float> %values, %values
    store <2 x float> %squares, ptr %to, align 8
    %next_from = getelementptr <2 x float>, ptr %from, i32 1
    %next_to = getelementptr <2 x float>, ptr %to, i32 1
    %fewer = add i32 %left, -1
    %done = icmp eq i32 %left, 0
    br i1 %done, label %exit, label %pair
  exit:
    ret void
  }>

!t = tensor<12x400xf32>
!m = memref<12x400xf32, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>

func.func @main(%x: !t) -> (!t, !t) {
  %in = tile.buffer : !m
  tile.from_host %x to %in : !t to !m
  %a = tile.buffer : !m
  tile.compute @plain ins(%in : !m) outs(%a : !m)
  %b = tile.buffer : !m
  tile.compute @tuned ins(%in : !m) outs(%b : !m)
  %0 = tile.to_host %a : !m -> !t
  %1 = tile.to_host %b : !m -> !t
  return %0, %1 : !t, !t
}
