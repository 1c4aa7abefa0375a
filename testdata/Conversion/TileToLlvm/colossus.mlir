// RUN: ipu compile %s --emit llvm -o %t.ll
// RUN: llvm-as-15 %t.ll -o %t.bc
// RUN: FileCheck %s --implicit-check-not=addrspace < %t.ll
// RUN: ipu compile %S/vertices.mlir --emit llvm | llvm-as-15 -o %t.bc

// CHECK: target datalayout = "e-m:e-p:32:32-
// CHECK-NEXT: target triple = "colossus-graphcore-elf"

// CHECK-LABEL: define void @vertex.product(ptr %arguments) #0
// CHECK: inttoptr i32
// CHECK: call void @ipu.amp.f8E4M3FNUZ(ptr
tile.vertex @product #tile.kernel<amp f8E4M3FNUZ>

// CHECK-LABEL: define void @vertex.narrow(ptr %arguments) #0
// CHECK: call void @ipu.run_workers(ptr @vertex.narrow.worker0, ptr %arguments, ptr null)
// CHECK: define internal cc 102 void @vertex.narrow.worker0() #1
// CHECK: @llvm.colossus.get.vertex.base()
// CHECK: fmul <4 x half> %{{.*}}, <half 0xH3800, half 0xH3800, half 0xH3800, half 0xH3800>
tile.vertex @narrow #tile.kernel<map f8E4M3FNUZ(tanh(mul($0:f16, 0.5:f16)))>

// CHECK: asm sideeffect "runall
// CHECK: asm sideeffect "put $$CCCSLOAD, $0\0Ald64putcs 0
// CHECK: asm sideeffect "f8v8hihov4amp
// CHECK: asm sideeffect "f16v2tof8
// CHECK: call <2 x half> @llvm.colossus.f16v2tanh(
// CHECK: attributes #0 = {{.*}} "target-cpu"="ipu21" "target-features"="+supervisor"
// CHECK: attributes #1 = {{.*}} "target-features"="+worker"

!row = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = tile.buffer : !row
  tile.from_host %x to %a : tensor<4xf32> to !row
  %y = tile.to_host %a : !row -> tensor<4xf32>
  return %y : tensor<4xf32>
}
