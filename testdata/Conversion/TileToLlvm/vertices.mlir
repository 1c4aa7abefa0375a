// RUN: ipu-opt %s --ipu-vertices | FileCheck %s --check-prefix=SIZE
// RUN: ipu compile %s --emit portable -o %t.ll
// RUN: llvm-as %t.ll -o %t.bc
// RUN: FileCheck %s < %t.ll

// SIZE: tile.vertex @product {{.*}} code_bytes {{[1-9][0-9]+}}
// CHECK-LABEL: define void @product(ptr %table)
// CHECK: call void @ipu.product.f16v4hihov4amp.load64(
tile.vertex @product #tile.kernel<amp f16>

// SIZE: tile.vertex @scale {{.*}} code_bytes {{[1-9][0-9]+}}
// CHECK-LABEL: define void @scale(
// CHECK: call void @ipu.start_workers(ptr @scale.worker0,
// CHECK-LABEL: define internal void @scale.worker0(
// CHECK-DAG: load <4 x half>, ptr
// CHECK-DAG: load half, ptr
// CHECK: fmul <4 x half>
// CHECK: call <4 x half> @ipu.f16v2tanh(
// CHECK: store <4 x half>
tile.vertex @scale #tile.kernel<map tanh(mul($0:f16, splat $1:f16))>

// Statistics are f32, and all workers share each of the three passes.
// CHECK-LABEL: define void @norm(
// CHECK-COUNT-3: call void @ipu.start_workers(
// CHECK-LABEL: define internal void @norm.worker0(
// CHECK: call void @ipu.f16v4acc(
// CHECK: store float
tile.vertex @norm #tile.kernel<layer_norm f16 by tile of $0:f16 where (x:f16, scale:f16, bias:f16) {total = sum(x); top = peak(x); out = add(mul(sub(x, f16(total)), scale), bias)}>

// A bool is a byte.
// CHECK-LABEL: define internal void @gate.worker0(
// CHECK: call <4 x half> @ipu.f16v2sigm(
// CHECK: fcmp olt <4 x half>
// CHECK: zext <4 x i1> %{{.*}} to <4 x i8>
// CHECK: select <4 x i1>
tile.vertex @gate #tile.kernel<map select(less($0:f16, 0.0:f16), sigmoid($0:f16), exp($0:f16))>

// All workers finish the fill before any marks an index.
// CHECK-LABEL: define void @marks(
// CHECK-COUNT-2: call void @ipu.start_workers(
// CHECK-LABEL: define internal void @marks.worker0(
// CHECK: store <4 x float>
// CHECK-NOT: i64 %
// CHECK: icmp ult i32
// CHECK: store float
tile.vertex @marks #tile.kernel<one_hot f32 by ui32>

// In columns, a worker marks what it has filled itself.
// CHECK-LABEL: define void @columns(
// CHECK: call void @ipu.start_workers(
// CHECK-NOT: @ipu.start_workers(
// CHECK-LABEL: define internal void @columns.worker0(
// CHECK: store <4 x float>
// CHECK-COUNT-4: store float
tile.vertex @columns #tile.kernel<one_hot f32 by i32 in columns>

// The rest are valid LLVM too.
tile.vertex @a #tile.kernel<softmax f16 by worker of sqrt(splat $0:f32) where (x:f32) {top = peak(x); out = exp(f16(sub(x, top))); total = sum(out); out = mul(out, f16(div(1.0:f32, total)))}>
tile.vertex @k #tile.kernel<map pow(erf($0:f32), sqrt(splat $1:f32))>
tile.vertex @b #tile.kernel<reduce f32 by tile of relu($0:f16) where (x:f16) {total = sum(x); out = total}>
tile.vertex @l #tile.kernel<map gelu(gelu_tanh(relu($0:f16)))>
tile.vertex @c #tile.kernel<map f16(div(i64($0:f32), i64($1:i32)))>
tile.vertex @d #tile.kernel<lookup i64 by i32>
tile.vertex @e #tile.kernel<sum i32>
tile.vertex @f #tile.kernel<shuffle f32>
tile.vertex @g #tile.kernel<copy i64>
tile.vertex @i #tile.kernel<reduce f16 by tile of sub(floor($0:f16), log(f16($1:ui32))) where (x:f16) {total = max(x); out = total}>
tile.vertex @j #tile.kernel<map ui32(max(i1($0:f32), less_equal($1:i64, splat $2:i64)))>
tile.vertex @h #tile.kernel<zero f16>

!row = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = tile.buffer : !row
  tile.from_host %x to %a : tensor<4xf32> to !row
  %y = tile.to_host %a : !row -> tensor<4xf32>
  return %y : tensor<4xf32>
}
