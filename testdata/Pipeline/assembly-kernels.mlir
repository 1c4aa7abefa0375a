// RUN: ipu compile %s --emit asm | FileCheck %s
// RUN: ipu run %s --checked --source %S/Inputs/squares.mlir --json | grep '^  "cycles' > %t.stated
// RUN: ipu run %s --engine instructions --source %S/Inputs/squares.mlir --json | grep '^  "cycles' | diff %t.stated -
// RUN: ipu compile %s -o %t.ipu && ipu disasm %t.ipu > %t.s && ipu asm %t.s -o %t.bin
// RUN: ipu-opt %s | ipu-opt | FileCheck %s --check-prefix=KEPT

// Mistakes.
// RUN: sed 's/f32mul/f32frob/' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: sed 's/brnzdec $m2/brnzdec $m1/' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=BRANCH
// RUN: sed 's/add $m2, $m2, -1/ld32 $m2, $m1, $mzero, 0/' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=COUNT
// RUN: sed 's/add $m2, $m2, -1/add $m10, $m2, -1/' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=LINK
// RUN: sed 's/br $m10>/exitz $mzero>/' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=EXIT
// RUN: sed 's/br $m10>/nop>/' %s > %t.mlir && not ipu compile %t.mlir 2>&1 | FileCheck %s --check-prefix=END

// CHECK: call $m10, by_hand.row
// CHECK: by_hand.row:
// CHECK-NEXT: add $m2, $m2, -1
// CHECK: branching.row:
// CHECK-NEXT: add $m2, $m2, -1
// CHECK-NEXT: next: ld32step
// KEPT: #tile.kernel<by_hand f32 from f32 in asm add $m2, $m2, -1; shr

// SYNTAX: vertex @branching has wrong assembly in `f32frob $a0, $a0, $a0`: unknown instruction
// BRANCH: has `brnzdec $m1, {{.*}}`, which depends on data or an address
// COUNT: has `rpt $m2, 1`, which depends on data or an address
// LINK: overwrites the way back
// EXIT: has `exitz $m15`, which may leave the kernel
// END: runs on past its end

tile.vertex @by_hand #tile.kernel<by_hand f32 from f32 in asm
  add $m2, $m2, -1;
  shr $m2, $m2, 1;
  ld64step $a0:1, $mzero, $m1+=, 1;
  { rpt $m2, 1; fnop };
  { ld64step $a0:1, $mzero, $m1+=, 1; f32v2mul $a2:3, $a0:1, $a0:1 };
  { st64step $a2:3, $mzero, $m0+=, 1; fnop };
  f32v2mul $a2:3, $a0:1, $a0:1;
  st64 $a2:3, $mzero, $m0, 0;
  br $m10>

tile.vertex @branching #tile.kernel<branching f32 from f32 in asm
  add $m2, $m2, -1;
  next: ld32step $a0, $mzero, $m1+=, 1;
  f32mul $a0, $a0, $a0;
  st32step $a0, $mzero, $m0+=, 1;
  brnzdec $m2, next;
  br $m10>

!t = tensor<12x400xf32>
!m = memref<12x400xf32, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>

func.func @main(%x: !t) -> (!t, !t) {
  %in = tile.buffer : !m
  tile.from_host %x to %in : !t to !m
  %a = tile.buffer : !m
  tile.compute @by_hand ins(%in : !m) outs(%a : !m)
  %b = tile.buffer : !m
  tile.compute @branching ins(%in : !m) outs(%b : !m)
  %0 = tile.to_host %a : !m -> !t
  %1 = tile.to_host %b : !m -> !t
  return %0, %1 : !t, !t
}
