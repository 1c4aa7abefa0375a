// RUN: ipu compile %s --tiles 1 --emit asm | FileCheck %s
// RUN: ipu run %s --tiles 1 --checked --engine instructions --source %S/Inputs/squares.mlir --check | FileCheck %s --check-prefix=RAN

// Mistakes in the first kernel.
// RUN: sed 's/fmul float/fmul i32/' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: sed 's/, i32 %x_width//' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=SIGNATURE
// RUN: sed 's/icmp eq i32 %next, %width/fcmp oeq float %value, 0.0/' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=BRANCH
// RUN: sed 's/order .d0, d1./order [d1, d0]/; s/grain .1, 4./grain [4, 1]/' %s | not ipu-opt 2>&1 | FileCheck %s --check-prefix=LAYOUT
// RUN: sed '/^  %in = /s/!m/memref<6x400xf32, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>/; /from_host/d; s/%in : !m/%in : memref<6x400xf32, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>/' %s | not ipu-opt 2>&1 | FileCheck %s --check-prefix=ROWS
// RUN: sed '/^  %in = /s/!m/memref<12x400xf32, #nn.layout<grid [d0:2], grain [1, 4], order [d0, d1]>>/; /from_host/d; s/%in : !m/%in : memref<12x400xf32, #nn.layout<grid [d0:2], grain [1, 4], order [d0, d1]>>/' %s | not ipu-opt 2>&1 | FileCheck %s --check-prefix=CUT

// RAN: agrees with the reference interpreter
// SYNTAX: vertex @plain has LLVM IR that is not valid
// SIGNATURE: must define `void @row` of 2 `ptr` and then 2 `i32`
// BRANCH: vertex @plain branches on data, so its cycles are not known
// LAYOUT: needs each last axis as the vector axis
// ROWS: the rows of input 0 do not broadcast to 12x400xf32
// CUT: input 0 is not cut like the output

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
