// RUN: ipu-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected `(x:f16)}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where out = x>

// -----

// expected-error @+1 {{`x` is not a new name}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {x = sum(x); out = x}>

// -----

// expected-error @+1 {{`y` cannot be f8}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16, y:f8E4M3FNUZ) {out = x}>

// -----

// expected-error @+1 {{cannot use f8; the last store is cast to it}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {out = f8E4M3FNUZ(x)}>

// -----

// expected-error @+1 {{expected an expression of the names so far}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {out = add(x, out)}>

// -----

// expected-error @+1 {{mixes the element types f16 and f32}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {total = sum(x); out = div(x, total)}>

// -----

// expected-error @+1 {{`count` must fold floats}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {count = sum(i32(x)); out = x}>

// -----

// expected-error @+1 {{`by part` stores elements, and only in its last pass}}
tile.vertex @v #tile.kernel<f f16 by part of $0:f16 where (x:f16) {out = x; top = peak(out); out = mul(out, top)}>

// -----

// expected-error @+1 {{`by part` stores elements, and only in its last pass}}
tile.vertex @v #tile.kernel<f f16 by part of $0:f16 where (x:f16) {top = peak(x); out = top}>

// -----

// expected-error @+1 {{a pass stores once}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {out = x; out = x}>

// -----

// expected-error @+1 {{`out` already holds f16}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {out = x; total = sum(out); out = f32(out)}>

// -----

// expected-error @+1 {{`twice` must follow a fold, and read no element}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {top = max(x); twice = add(x, x); out = x}>

// -----

// expected-error @+1 {{a row program must end in}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {total = sum(x)}>

// -----

// expected-error @+1 {{a reduction's output has no room for a row}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {out = x; top = max(out); out = top}>

// -----

// expected-error @+1 {{an expression of its first parameter's type}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f32) {out = x}>

// -----

// expected-error @+1 {{this row program cannot write f32}}
tile.vertex @v #tile.kernel<f f32 by tile of $0:f16 where (x:f16) {out = x; top = max(out); out = sub(out, top)}>

// -----

// expected-error @+1 {{a row program has at most 16 names}}
tile.vertex @v #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {a = max(x); b = max(x); c = max(x); d = max(x); e = max(x); f = max(x); g = max(x); h = max(x); i = max(x); j = max(x); k = max(x); l = max(x); m = max(x); n = max(x); o = max(x); p = max(x); out = x}>

// -----

!in = memref<4x8xf32, #nn.layout<grid [], grain [4, 1], order [d1, d0]>>
!out = memref<4x8xf32, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
tile.vertex @v #tile.kernel<f f32 from f32 in llvm define void @row(ptr %a, ptr %b, i32 %m, i32 %n) { ret void }>
func.func @main(%x: tensor<4x8xf32>) {
  %a = tile.buffer : !in
  %b = tile.buffer : !out
  tile.from_host %x to %a : tensor<4x8xf32> to !in
  // expected-error @+1 {{needs each last axis as the vector axis}}
  tile.compute @v ins(%a : !in) outs(%b : !out)
  return
}

// -----

!in = memref<2x8xf32, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
!out = memref<4x8xf32, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
tile.vertex @v #tile.kernel<f f32 from f32 in llvm define void @row(ptr %a, ptr %b, i32 %m, i32 %n) { ret void }>
func.func @main(%x: tensor<2x8xf32>) {
  %a = tile.buffer : !in
  %b = tile.buffer : !out
  tile.from_host %x to %a : tensor<2x8xf32> to !in
  // expected-error @+1 {{the rows of input 0 do not broadcast to 4x8xf32}}
  tile.compute @v ins(%a : !in) outs(%b : !out)
  return
}

// -----

!in = memref<4x8xf32, #nn.layout<grid [d0:2], grain [1, 4], order [d0, d1]>>
!out = memref<4x8xf32, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
tile.vertex @v #tile.kernel<f f32 from f32 in llvm define void @row(ptr %a, ptr %b, i32 %m, i32 %n) { ret void }>
func.func @main(%x: tensor<4x8xf32>) {
  %a = tile.buffer : !in
  %b = tile.buffer : !out
  tile.from_host %x to %a : tensor<4x8xf32> to !in
  // expected-error @+1 {{input 0 is not cut like the output}}
  tile.compute @v ins(%a : !in) outs(%b : !out)
  return
}

// -----

// expected-error @+1 {{cannot take or give f8}}
tile.vertex @v #tile.kernel<f f8E4M3FNUZ from f32 in llvm>

// -----

// expected-error @+1 {{a kernel in llvm cannot have `"`}}
tile.vertex @v #tile.kernel<f f32 from f32 in llvm define void @"row"()>

// -----

// expected-error @+1 {{a kernel's name has letters}}
tile.vertex @v #tile.kernel<f+g f32 from f32 in llvm>

// -----

#in = #nn.layout<grid [*:2], grain [4], order [d0]>
#out = #nn.layout<grid [d0:2], grain [4], order [d0]>
tile.vertex @v #tile.kernel<f f16 by part of $0:f16 where (x:f16) {top = peak(x); out = sub(x, top)}>
func.func @a_part_of_a_panel(%a: memref<64xf16, #in>, %out: memref<64xf16, #out>) {
  // expected-error @below {{`by part` whole panels}}
  tile.compute @v ins(%a : memref<64xf16, #in>) outs(%out : memref<64xf16, #out>)
  return
}

// -----

#in = #nn.layout<grid [d0:2], grain [16], order [d0]>
#out = #nn.layout<grid [d0:2], grain [16], order [d0]>
tile.vertex @v #tile.kernel<f f16 by part of $0:f16 where (x:f16) {top = peak(x); out = sub(x, top)}>
func.func @a_part_of_the_input(%a: memref<64xf16, #in>, %out: memref<64xf16, #out>) {
  // expected-error @below {{input 0 is not cut like the output}}
  tile.compute @v ins(%a : memref<64xf16, #in>) outs(%out : memref<64xf16, #out>)
  return
}

// -----

#in = #nn.layout<grid [*:2], grain [4], order [d0]>
#out = #nn.layout<grid [d0:4], grain [16], order [d0]>
tile.vertex @v #tile.kernel<f f16 by part of $0:f16 where (x:f16) {top = peak(x); out = sub(x, top)}>
func.func @a_tile_without_the_row(%a: memref<64xf16, #in>, %out: memref<64xf16, #out>) {
  // expected-error @below {{input 0 is not cut like the output}}
  tile.compute @v ins(%a : memref<64xf16, #in>) outs(%out : memref<64xf16, #out>)
  return
}
