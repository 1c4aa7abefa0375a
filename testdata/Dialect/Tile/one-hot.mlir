// RUN: ipu-opt %s --split-input-file --verify-diagnostics

!ids = memref<8xi32, #nn.layout<grid [*:2], grain [4], order [d0]>>
!halves = memref<8xi32, #nn.layout<grid [d0:2], grain [4], order [d0]>>
!value = memref<f32, #nn.layout<grid [*:2], grain [], order [], spaced>>
!marks = memref<8x16xf32, #nn.layout<grid [d1:2], grain [1, 4], order [d0, d1]>>

tile.vertex @marks #tile.kernel<one_hot f32 by i32>

func.func @sound(%ids: !ids, %v: !value, %out: !marks) {
  tile.compute @marks ins(%ids, %v, %v : !ids, !value, !value) outs(%out : !marks) over #tile.geometry<one_hot d1>
  return
}

func.func @cut_otherwise(%ids: !halves, %v: !value, %out: !marks) {
  // expected-error @below {{needs its inputs cut like its output}}
  tile.compute @marks ins(%ids, %v, %v : !halves, !value, !value) outs(%out : !marks) over #tile.geometry<one_hot d1>
  return
}

// -----

!ids = memref<8xi32, #nn.layout<grid [*:2], grain [4], order [d0]>>
!value = memref<f32, #nn.layout<grid [*:2], grain [], order [], spaced>>
!marks = memref<8x16xf32, #nn.layout<grid [d1:2], grain [1, 4], order [d0, d1]>>

tile.vertex @marks #tile.kernel<one_hot f32 by i32>

func.func @no_such_axis(%ids: !ids, %v: !value, %out: !marks) {
  // expected-error @below {{needs an axis of its output}}
  tile.compute @marks ins(%ids, %v, %v : !ids, !value, !value) outs(%out : !marks) over #tile.geometry<one_hot d2>
  return
}

// -----

!ids = memref<8xi32, #nn.layout<grid [*:2], grain [4], order [d0]>>
!value = memref<f32, #nn.layout<grid [*:2], grain [], order [], spaced>>
!rows = memref<8x16xf32, #nn.layout<grid [d1:2], grain [1, 4], order [d0, d1]>>
!columns = memref<16x8xf32, #nn.layout<grid [d0:2], grain [1, 4], order [d0, d1]>>

tile.vertex @marks #tile.kernel<one_hot f32 by i32 in columns>

func.func @sound(%ids: !ids, %v: !value, %out: !columns) {
  tile.compute @marks ins(%ids, %v, %v : !ids, !value, !value) outs(%out : !columns) over #tile.geometry<one_hot d0>
  return
}

func.func @along_the_new_axis(%ids: !ids, %v: !value, %out: !rows) {
  // expected-error @below {{needs the vector axis of its indices in its output}}
  tile.compute @marks ins(%ids, %v, %v : !ids, !value, !value) outs(%out : !rows) over #tile.geometry<one_hot d1>
  return
}
