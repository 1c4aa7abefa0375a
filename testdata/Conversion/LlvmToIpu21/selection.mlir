// RUN: ipu compile %s --emit selected | FileCheck %s

// An infinity would give NaN, so it is clamped first. A NaN is kept.
// CHECK-LABEL: worker narrow.worker0
// CHECK: f32v2clamp
// CHECK: f32v2cmpne
// CHECK: f32v2tof16
tile.vertex @narrow #tile.kernel<map f16($0:f32)>

// A comparison that feeds a choice stays in the float registers.
// CHECK-LABEL: worker gate.worker0
// CHECK-NOT: atom
// CHECK: f16v4cmplt
// CHECK-NOT: atom
// CHECK: andc64
// CHECK: st64
tile.vertex @gate #tile.kernel<map select(less($0:f16, $1:f16), $0:f16, $1:f16)>

// CHECK-LABEL: worker long_add.worker0
// CHECK: {{^}}trip(
// CHECK: cmpult
tile.vertex @long_add #tile.kernel<map add($0:i64, $1:i64)>

// Each lane has a loop of 32 trips.
// CHECK-LABEL: worker divide.worker0
// CHECK: setzi %m{{[0-9]+}}, 31
// CHECK-COUNT-4: {{^divide[_0-9]*\(}}
tile.vertex @divide #tile.kernel<map div($0:i32, $1:i32)>

// Half a word is stored by rewriting all of it.
// CHECK-LABEL: worker halves.worker0
// CHECK: ldz16
// CHECK: andc [[WORD:%m[0-9]+]], %m{{[0-9]+}}, 3
// CHECK: ld32 %m{{[0-9]+}}, [[WORD]],
// CHECK: st32 %m{{[0-9]+}}, [[WORD]],
tile.vertex @halves #tile.kernel<shuffle f16>

// The format and the scale are set once, outside the loops.
// CHECK-LABEL: worker widen.worker0
// CHECK: uput 9,
// CHECK: uput 10,
// CHECK: {{^}}trip(
// CHECK-NOT: uput
// CHECK: f8v4tof16
tile.vertex @widen #tile.kernel<map f16($0:f8E4M3FNUZ)>

!row = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = tile.buffer : !row
  tile.from_host %x to %a : tensor<4xf32> to !row
  %y = tile.to_host %a : !row -> tensor<4xf32>
  return %y : tensor<4xf32>
}
