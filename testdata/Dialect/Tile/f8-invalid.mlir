// RUN: ipu-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{there is no kernel}}
tile.vertex @v #tile.kernel<sum f8E4M3FNUZ>

// -----

// expected-error @below {{there is no kernel}}
tile.vertex @v #tile.kernel<amp f8E4M3FNUZ[1]>

// -----

// expected-error @below {{this row program cannot write f8E4M3FNUZ}}
tile.vertex @v #tile.kernel<softmax f8E4M3FNUZ by tile of $0:f16 where (x:f16) {top = peak(x); out = exp(sub(x, top)); total = sum(out); out = mul(out, f16(div(1.0:f32, total)))}>

// -----

// expected-error @below {{expected an expression}}
tile.vertex @v #tile.kernel<map f8E4M3FNUZ[32]($0:f16)>

// -----

// expected-error @below {{cannot take f8}}
tile.vertex @v #tile.kernel<map relu($0:f8E4M3FNUZ)>

// -----

// expected-error @below {{cannot be f8}}
tile.vertex @v #tile.kernel<map f16(1.0:f8E4M3FNUZ)>

// -----

// expected-error @below {{converts f8 only}}
tile.vertex @v #tile.kernel<map i32($0:f8E4M3FNUZ)>

// -----

!a = memref<4x32xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!b = memref<4x32xf8E4M3FNUZ, {layout = #nn.layout<grid [], grain [1, 32], order [d1/32, d0]>, scale = 2}>
tile.vertex @v #tile.kernel<pack f8E4M3FNUZ[1]($0:f16)>
func.func @other_scale(%a: !a, %b: !b) {
  // expected-error @below {{gives f8E4M3FNUZ[1]}}
  tile.compute @v ins(%a : !a) outs(%b : !b)
  return
}

// -----

!a = memref<4x32xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!b = memref<4x32xf8E4M3FNUZ, {layout = #nn.layout<grid [], grain [1, 32], order [d1/32, d0]>, scale = 0}>
tile.vertex @v #tile.kernel<map f8E4M3FNUZ($0:f16)>
func.func @map_keeps_panels(%a: !a, %b: !b) {
  // expected-error @below {{the groups of input 0 do not line up}}
  tile.compute @v ins(%a : !a) outs(%b : !b)
  return
}

// -----

!a = memref<4x32xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!b = memref<4x32xf8E4M3FNUZ, {layout = #nn.layout<grid [], grain [1, 4], order [d0, d1]>, scale = 0}>
tile.vertex @v #tile.kernel<pack f8E4M3FNUZ($0:f16)>
func.func @pack_into_rows(%a: !a, %b: !b) {
  // expected-error @below {{a pack kernel writes panels of 32}}
  tile.compute @v ins(%a : !a) outs(%b : !b)
  return
}

// -----

!a = memref<4x32xf8E4M3FNUZ, {layout = #nn.layout<grid [], grain [1, 32], order [d1/32, d0]>, scale = 1}>
!b = memref<4x32xf8E4M3FNUZ, {layout = #nn.layout<grid [], grain [1, 32], order [d1/32, d0]>, scale = 2}>
tile.vertex @v #tile.kernel<copy f8E4M3FNUZ>
func.func @rescaling_copy(%a: !a, %b: !b) {
  // expected-error @below {{cannot move f8E4M3FNUZ[1] into f8E4M3FNUZ[2]}}
  tile.compute @v ins(%a : !a) outs(%b : !b) over #tile.geometry<local same>
  return
}

// -----

!a = memref<4x32xf8E4M3FNUZ, {layout = #nn.layout<grid [], grain [1, 32], order [d1/32, d0]>, scale = 1}>
!b = memref<4x32xf8E4M3FNUZ, {layout = #nn.layout<grid [], grain [4, 1], order [d1, d0]>, scale = 2}>
tile.vertex @v #tile.kernel<shuffle f8E4M3FNUZ>
func.func @rescaling_shuffle(%a: !a, %b: !b) {
  // expected-error @below {{a shuffle cannot change the scale}}
  tile.compute @v ins(%a : !a) outs(%b : !b) over #tile.geometry<local same>
  return
}

// -----

// expected-error @below {{there is no kernel `paced_map f8E4M3FNUZ(relu($0:f16))`}}
#only_a_plain_cast_is_paced = #tile.kernel<paced_map f8E4M3FNUZ(relu($0:f16))>

// -----

// expected-error @below {{there is no kernel `sum_map f16($0:f8E4M3FNUZ)`}}
#f8_cannot_be_summed = #tile.kernel<sum_map f16($0:f8E4M3FNUZ)>

// -----

!x = memref<4x8xf16, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
tile.vertex @v #tile.kernel<sum_map relu($0:f16)>
func.func @no_axis_of_terms(%x: !x, %y: !x) {
  // expected-error @below {{the result is 8xf16, not 4x8xf16}}
  tile.compute @v ins(%x : !x) outs(%y : !x)
  return
}

// -----

#narrow = #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>
!x = memref<4x32xf16, #narrow>
!row = memref<32xf16, #nn.layout<grid [], grain [16], order [d0/16]>>
!y = memref<4x32xf8E4M3FNUZ, #narrow>
tile.vertex @v #tile.kernel<layer_norm f8E4M3FNUZ by tile of $0:f16 where (x:f16, scale:f16, bias:f16) {total = sum(x); out = add(mul(sub(x, f16(total)), scale), bias)}>
func.func @f8_rows_in_narrow_panels(%x: !x, %row: !row, %y: !y) {
  // expected-error @below {{contiguous or in panels of 32}}
  tile.compute @v ins(%x, %row, %row : !x, !row, !row) outs(%y : !y)
  return
}

// -----

#all = #nn.layout<grid [], grain [4], order [d0]>
!one = memref<4xf8E4M3FNUZ, {layout = #all, scale = 1}>
!two = memref<4xf8E4M3FNUZ, {layout = #all, scale = 2}>
tile.vertex @same #tile.kernel<map $0:f8E4M3FNUZ>
func.func @f(%a: !one, %b: !two) {
  // expected-error @below {{only a cast can change the scale}}
  tile.compute @same ins(%a : !one) outs(%b : !two)
  return
}
