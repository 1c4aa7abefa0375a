// RUN: %roundtrip

#rows = #nn.layout<grid [d0:4], grain [1, 4], order [d0, d1]>
#whole = #nn.layout<grid [], grain [1, 4], order [d0, d1]>
#flipped = #nn.layout<grid [], grain [4, 1], order [d1, d0]>
#vector = #nn.layout<grid [], grain [4], order [d0]>
#spaced = #nn.layout<grid [], grain [1], order [d0], spaced>
#streamed = #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>
#stationary = #nn.layout<grid [], grain [16, 16], order [d0/16, d1], interleaved>

!rows = memref<4x8xf32, #rows>
!whole = memref<4x8xf32, #whole>
!row = memref<8xf32, #vector>

// CHECK:      tile.vertex @amp #tile.kernel<amp f16> code_bytes 412
// CHECK-NEXT: tile.vertex @map #tile.kernel<map f32(gelu(add(f16($0:f32), -0.5:f16)))>{{$}}
// CHECK-NEXT: tile.vertex @splat #tile.kernel<map mul($0:f32, splat $1:f32)>
// CHECK-NEXT: tile.vertex @softmax #tile.kernel<softmax f32 by worker of $0:f32 where (x:f32) {top = peak(x); out = exp(sub(x, top)); total = sum(out); out = mul(out, div(1.0:f32, total))}>
// CHECK-NEXT: tile.vertex @norm #tile.kernel<layer_norm f32 by tile of $0:f32 where (x:f32, scale:f32, bias:f32) {total = sum(x); out = add(mul(sub(x, total), scale), bias)}>
// CHECK-NEXT: tile.vertex @mean #tile.kernel<reduce f32 by worker of $0:f32 where (x:f32) {total = sum(x); out = total}>
// CHECK-NEXT: tile.vertex @sum #tile.kernel<sum f32>
// CHECK-NEXT: tile.vertex @lookup #tile.kernel<lookup f32 by i64>
// CHECK-NEXT: tile.vertex @copy #tile.kernel<copy f32>
// CHECK-NEXT: tile.vertex @shuffle #tile.kernel<shuffle f32>
// CHECK-NEXT: tile.vertex @zero #tile.kernel<zero f32>
tile.vertex @amp #tile.kernel<amp f16> code_bytes 412
tile.vertex @map #tile.kernel< map f32(gelu( add(f16($0:f32),-.5:f16) )) >
tile.vertex @splat #tile.kernel<map mul($0:f32, splat $1:f32)>
tile.vertex @softmax #tile.kernel<softmax f32 by worker of $0:f32 where (x:f32) {top = peak(x); out = exp(sub(x, top)); total = sum(out); out = mul(out, div(1.0:f32, total))}>
tile.vertex @norm #tile.kernel<layer_norm f32 by tile of $0:f32 where (x:f32, scale:f32, bias:f32) {total = sum(x); out = add(mul(sub(x, total), scale), bias)}>
tile.vertex @mean #tile.kernel<reduce f32 by worker of $0:f32 where (x:f32) {total = sum(x); out = total}>
tile.vertex @sum #tile.kernel<sum f32>
tile.vertex @lookup #tile.kernel<lookup f32 by i64>
tile.vertex @copy #tile.kernel<copy f32>
tile.vertex @shuffle #tile.kernel<shuffle f32>
tile.vertex @zero #tile.kernel<zero f32>

// CHECK-LABEL: func.func @memory
func.func @memory() {
  // CHECK-NEXT: tile.reserve stacks bytes #tile.per_tile<0: 0x600> at #tile.per_tile<0: 0x58000>
  tile.reserve stacks bytes #tile.per_tile<0: 1536, 9: 1536> at #tile.per_tile<0: 0x58000>
  // CHECK-NEXT: tile.reserve code bytes
  tile.reserve code bytes #tile.per_tile<0: 0x4000> at #tile.per_tile<0: 0x5c000>
  // CHECK-NEXT: tile.reserve exchange_programs bytes #tile.per_tile<0: 0x4000, 2: 0x0>
  tile.reserve exchange_programs bytes #tile.per_tile<0: 0x4000, 2: 0> at #tile.per_tile<0: 0x60000>
  // CHECK-NEXT: %0 = tile.buffer : memref<4x8xf32, #[[WHOLE:layout[0-9]*]]>{{$}}
  %0 = tile.buffer : !whole
  // CHECK-NEXT: tile.buffer : memref<4x8xf32, #layout{{[0-9]*}}> at #tile.per_tile<0: 0x80000, 2: 0x80400>
  %1 = tile.buffer : !rows at #tile.per_tile<0: 0x80000, 2: 0x80400>
  // CHECK-NEXT: tile.view %0 : memref<4x8xf32, #[[WHOLE]]> -> memref<8x4xf32, #layout{{[0-9]*}}>
  %2 = tile.view %0 : !whole -> memref<8x4xf32, #flipped>
  return
}

// CHECK-LABEL: func.func @host_transfers
func.func @host_transfers(%x: tensor<4x8xf32>, %a: !rows) -> tensor<4x8xf32> {
  %ones = nn.constant dense<1.0> : tensor<8x4xf32>
  %known = nn.transpose %ones [1, 0] : tensor<8x4xf32> -> tensor<4x8xf32>
  // CHECK: tile.preload %1 to %arg1 : tensor<4x8xf32> to [[ROWS:memref<.*>]]
  tile.preload %known to %a : tensor<4x8xf32> to !rows
  // CHECK-NEXT: tile.from_host %arg0 to %arg1 : tensor<4x8xf32> to [[ROWS]]
  tile.from_host %x to %a : tensor<4x8xf32> to !rows
  // CHECK-NEXT: %2 = tile.to_host %arg1 : [[ROWS]] -> tensor<4x8xf32>
  %0 = tile.to_host %a : !rows -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: func.func @exchange
func.func @exchange(%a: !rows, %b: !whole, %flat: memref<32xf32, #vector>, %half: memref<2x8xf32, #whole>) {
  // CHECK-NEXT: tile.exchange [
  // CHECK-NEXT:   %arg0 to %arg1 : memref<4x8xf32, #layout{{[0-9]*}}> to memref<4x8xf32, #layout{{[0-9]*}}>,
  // CHECK-NEXT:   %arg0 to %arg2 : {{.*}} via #tile.view<reshape>,
  // CHECK-NEXT:   %arg0 to %arg3 : {{.*}} via #tile.view<slice [3:-2, 0:1]>
  // CHECK-NEXT: ]
  tile.exchange [%a to %b : !rows to !whole via #tile.view<same>,
                 %a to %flat : !rows to memref<32xf32, #vector> via #tile.view<reshape>,
                 %a to %half : !rows to memref<2x8xf32, #whole> via #tile.view<slice[3:-2,0:1]>]
  // CHECK-NEXT: tile.exchange [
  // CHECK-NEXT:   %arg3 to %arg0 : {{.*}} via #tile.view<insert d0 at 2>
  // CHECK-NEXT: ] {note}
  tile.exchange [%half to %a : memref<2x8xf32, #whole> to !rows via #tile.view<insert d0 at 2>] {note}
  // CHECK-NEXT: tile.exchange [
  // CHECK-NEXT: ]
  tile.exchange []
  return
}

// CHECK-LABEL: func.func @aligned
func.func @aligned(%a: !whole, %row: !row, %column: memref<4x1xf32, #whole>) {
  // CHECK-NEXT: tile.compute @map ins(%arg0 : [[WHOLE:memref<[^)]*]]) outs(%arg0 : [[WHOLE]]){{$}}
  tile.compute @map ins(%a : !whole) outs(%a : !whole)
  // CHECK-NEXT: tile.compute @splat ins(%arg0, %arg2 : [[WHOLE]], memref<4x1xf32,
  tile.compute @splat ins(%a, %column : !whole, memref<4x1xf32, #whole>) outs(%a : !whole)
  // CHECK-NEXT: tile.compute @softmax
  tile.compute @softmax ins(%a : !whole) outs(%a : !whole)
  // CHECK-NEXT: tile.compute @norm ins(%arg0, %arg1, %arg1 :
  tile.compute @norm ins(%a, %row, %row : !whole, !row, !row) outs(%a : !whole)
  // CHECK-NEXT: tile.compute @mean
  tile.compute @mean ins(%a : !whole) outs(%column : memref<4x1xf32, #whole>)
  // CHECK-NEXT: tile.compute @sum {{.*}} over #tile.geometry<aligned>
  tile.compute @sum ins(%a : !whole) outs(%row : !row) over #tile.geometry<aligned>
  return
}

// CHECK-LABEL: func.func @geometries
func.func @geometries(%x: memref<4x16xf16, #streamed>, %w: memref<16x16xf16, #stationary>,
                      %y: memref<4x16xf16, #streamed>, %ids: memref<4xi64, #spaced>,
                      %a: !whole, %b: !whole, %flipped: memref<4x8xf32, #flipped>) {
  // CHECK-NEXT: tile.compute @amp {{.*}} over #tile.geometry<contract ab,bc->ac>
  tile.compute @amp ins(%x, %w : memref<4x16xf16, #streamed>, memref<16x16xf16, #stationary>)
      outs(%y : memref<4x16xf16, #streamed>) over #tile.geometry<contract mk,kn->mn>
  // CHECK-NEXT: tile.compute @lookup {{.*}} over #tile.geometry<gather d0>
  tile.compute @lookup ins(%a, %ids : !whole, memref<4xi64, #spaced>) outs(%b : !whole)
      over #tile.geometry<gather d0>
  // CHECK-NEXT: tile.compute @copy {{.*}} over #tile.geometry<local slice [3:-1, 0:1]>
  tile.compute @copy ins(%a : !whole) outs(%b : !whole) over #tile.geometry<local slice [3:-1, 0:1]>
  // CHECK-NEXT: tile.compute @shuffle {{.*}} over #tile.geometry<local same>
  tile.compute @shuffle ins(%a : !whole) outs(%flipped : memref<4x8xf32, #flipped>)
      over #tile.geometry<local same>
  // CHECK-NEXT: tile.compute @zero outs(%arg4 : {{.*}}) over #tile.geometry<padding>
  tile.compute @zero outs(%a : !whole) over #tile.geometry<padding>
  return
}
