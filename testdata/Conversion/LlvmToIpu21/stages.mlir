// One vertex through every stage of the back end.
// RUN: ipu compile %s --emit llvm -o %t.ll && llvm-as %t.ll -o %t.bc
// RUN: FileCheck %s --check-prefix=LLVM < %t.ll
// RUN: ipu compile %s --emit selected | FileCheck %s --check-prefix=SELECTED
// RUN: ipu compile %s --emit hoisted | FileCheck %s --check-prefix=HOISTED
// RUN: ipu compile %s --emit stepped | FileCheck %s --check-prefix=STEPPED
// RUN: ipu compile %s --emit allocated | FileCheck %s --check-prefix=ALLOCATED
// RUN: ipu compile %s --emit pipelined | FileCheck %s --check-prefix=PIPELINED
// RUN: ipu compile %s --emit asm -o %t.s && FileCheck %s --check-prefix=ASM < %t.s
// RUN: ipu asm %t.s -o %t.bin
tile.vertex @scale #tile.kernel<map tanh(mul($0:f16, splat $1:f16))>

// The loop has become one block.
// LLVM: target datalayout = "e-m:e-p:32:32
// LLVM: {{^}}trip:
// LLVM-NOT: trip.next
// LLVM: br i1 %{{.*}}, label %trip.done, label %trip

// The splat costs no instruction, and tanh takes half a group at a time.
// SELECTED:      {{^}}middle(
// SELECTED-NEXT: ld32
// SELECTED:      {{^}}trip(
// SELECTED-NEXT: ld64 [[X:%a[0-9]+]],
// SELECTED-NEXT: ldb16 [[S:%a[0-9]+]],
// SELECTED-NEXT: f16v4mul [[P:%a[0-9]+]], [[S]]:BL, [[X]]
// SELECTED-NEXT: f16v2tanh {{.*}}, [[P]].0
// SELECTED-NEXT: f16v2tanh {{.*}}, [[P]].1
// SELECTED-NEXT: join
// SELECTED-NEXT: st64
// SELECTED-NEXT: mul

// HOISTED:      {{^}}middle(
// HOISTED-NEXT: jump trip
// HOISTED:      st64
// HOISTED-NEXT: index
// HOISTED-NEXT: index

// STEPPED:      {{^}}trip(
// STEPPED-NEXT: ld64step
// STEPPED-NEXT: ldb16step
// STEPPED:      st64step
// STEPPED-NEXT: count down

// The two halves are written straight into one pair.
// ALLOCATED:      {{^}}trip:
// ALLOCATED:      f16v2tanh $a[[#LOW:]],
// ALLOCATED-NEXT: f16v2tanh $a[[#LOW + 1]],
// ALLOCATED-NEXT: st64step $a[[#LOW]]:[[#LOW + 1]],
// ALLOCATED-NEXT: count down $m

// The first trip starts before the loop, and the last ends after it.
// PIPELINED:      f16v4mul
// PIPELINED-NEXT: jump trip
// PIPELINED:      repeat $m
// PIPELINED-NEXT:   ld64step {{.*}}; f16v2tanh
// PIPELINED-NEXT:   ldb16step {{.*}}; f16v2tanh
// PIPELINED-NEXT:   st64step {{.*}}; f16v4mul
// PIPELINED:      {{^}}trip.done:
// PIPELINED-NEXT: f16v2tanh

// ASM:      // kernel: map tanh(mul($0:f16, splat $1:f16))
// ASM:      {{^}}scale:
// ASM-NEXT:   setzi [[ENTRY:\$m[0-9]]], scale.worker0
// ASM-NEXT:   runall [[ENTRY]], $m0, 0
// ASM-NEXT:   sync 2
// ASM-NEXT:   br $m10
// ASM:      .Lscale.worker0.trip: // loop: 3 bundles, 3 turns a trip
// ASM-NEXT:   { rpt $m{{[0-9]+}}, 2; fnop }

!row = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = tile.buffer : !row
  tile.from_host %x to %a : tensor<4xf32> to !row
  %y = tile.to_host %a : !row -> tensor<4xf32>
  return %y : tensor<4xf32>
}
