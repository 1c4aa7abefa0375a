// RUN: ipu compile %s --emit asm -o %t.s && FileCheck %s < %t.s
// RUN: ipu asm %t.s -o %t.bin

// Each of these is as short as its busier lane allows.
// CHECK: .Ladd.worker0.trip: // loop: 3 bundles
tile.vertex @add #tile.kernel<map add($0:f16, $1:f16)>
// CHECK: .Lcopy.worker0.trip: // loop: 2 bundles
tile.vertex @copy #tile.kernel<copy f16>
// CHECK: .Lsum.worker0.term: // loop: 1 bundles
// CHECK-NEXT: rpt
// CHECK-NEXT: { ld64step {{.*}}; f16v4acc
tile.vertex @sum #tile.kernel<sum f16>
// CHECK: ldst64pace
tile.vertex @cast #tile.kernel<paced_map f8E4M3FNUZ($0:f16)>

// CHECK-LABEL: {{^}}product:
// CHECK-COUNT-64: ld64putcs
// CHECK-COUNT-32: ld128putcs
// CHECK: .Lproduct.add3:
// CHECK: rpt $m4, 3
// CHECK-NEXT: { ld2xst64pace {{.*}}; f16v4hihov4amp {{.*}}, TAMP_F16V4_E4_P2 }
tile.vertex @product #tile.kernel<amp f16>

// Six pointers and six steps are too many. A step is loaded again from the table, and not spilled.
// CHECK: .Lmany.worker0.trip: // loop
// CHECK-NOT: $m12
// CHECK: { ld32 $m{{[0-9]+}}, $m13,
tile.vertex @many #tile.kernel<map add($0:f16, add($1:f16, add($2:f16, add($3:f16, $4:f16))))>

// A condition that all lanes share becomes a mask in the float lane.
// CHECK: .Lchoose.worker0.trip: // loop: {{[45]}} bundles
tile.vertex @choose #tile.kernel<map select(splat $0:i1, $1:f16, $2:f16)>

// The pass that reads its own output has a pointer for that, so its trips overlap.
// CHECK: .Lscale.worker1.pass1: // loop: 2 bundles
tile.vertex @scale #tile.kernel<f f16 by tile of $0:f16 where (x:f16) {out = exp(x); top = peak(out); out = mul(out, top)}>

// Floats that find no register go to the worker's stack.
// CHECK-LABEL: {{^}}erf.worker0:
// CHECK: st{{32|64}} $a{{[0-9:]+}}, $m12,
// CHECK: ld{{32|64}} $a{{[0-9:]+}}, $m12,
tile.vertex @erf #tile.kernel<map erf($0:f32)>

!row = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = tile.buffer : !row
  tile.from_host %x to %a : tensor<4xf32> to !row
  %y = tile.to_host %a : !row -> tensor<4xf32>
  return %y : tensor<4xf32>
}
