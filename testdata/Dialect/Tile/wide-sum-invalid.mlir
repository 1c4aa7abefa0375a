// RUN: ipu-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{there is no kernel `wide_sum f32`}}
#only_f16 = #tile.kernel<wide_sum f32>

// -----

// expected-error @below {{there is no kernel `wide_sum f16 of 1`}}
#one_term = #tile.kernel<wide_sum f16 of 1>

// -----

!terms = memref<3x16xf16, #nn.layout<grid [], grain [1, 8], order [d0, d1], interleaved>>
!sum = memref<16xf16, #nn.layout<grid [], grain [8], order [d0]>>
tile.vertex @v #tile.kernel<wide_sum f16 of 2>
func.func @another_count(%terms: !terms, %sum: !sum) {
  // expected-error @below {{the kernel is not for 3 terms}}
  tile.compute @v ins(%terms : !terms) outs(%sum : !sum)
  return
}

// -----

!terms = memref<3x16xf16, #nn.layout<grid [], grain [1, 8], order [d0, d1]>>
!sum = memref<16xf16, #nn.layout<grid [], grain [8], order [d0]>>
tile.vertex @v #tile.kernel<wide_sum f16>
func.func @standard_memory(%terms: !terms, %sum: !sum) {
  // expected-error @below {{needs several terms in interleaved memory}}
  tile.compute @v ins(%terms : !terms) outs(%sum : !sum)
  return
}

// -----

!terms = memref<1x16xf16, #nn.layout<grid [], grain [1, 8], order [d0, d1], interleaved>>
!sum = memref<16xf16, #nn.layout<grid [], grain [8], order [d0]>>
tile.vertex @v #tile.kernel<wide_sum f16>
func.func @one_term(%terms: !terms, %sum: !sum) {
  // expected-error @below {{needs several terms}}
  tile.compute @v ins(%terms : !terms) outs(%sum : !sum)
  return
}

// -----

!terms = memref<3x12xf16, #nn.layout<grid [], grain [1, 4], order [d0, d1], interleaved>>
!sum = memref<12xf16, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @v #tile.kernel<wide_sum f16>
func.func @short_runs(%terms: !terms, %sum: !sum) {
  // expected-error @below {{cut in runs of 8}}
  tile.compute @v ins(%terms : !terms) outs(%sum : !sum)
  return
}
