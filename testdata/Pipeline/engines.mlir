// RUN: rm -rf %t && mkdir %t && ipu compile %S/Inputs/block.mlir --tiles 4 --precision f16 -o %t/block.ipu
// RUN: ipu run %t/block.ipu -o %t/fast.npz --json > %t/both
// RUN: ipu run %t/block.ipu -o %t/counted.npz --json --engine instructions >> %t/both
// RUN: cmp %t/fast.npz %t/counted.npz && FileCheck %s --check-prefix=JSON < %t/both

// JSON:     "cycles": [[CYCLES:[0-9]+]],
// JSON-NOT: "instructions"
// JSON:     "cycles": [[CYCLES]],
// JSON:     "instructions": {{[1-9][0-9]+}},

// RUN: ipu run %t/block.ipu --trace 1 | FileCheck %s --check-prefix=TRACE
// RUN: not ipu run %t/block.ipu --trace 4 2>&1 | FileCheck %s --check-prefix=NO-TILE
// RUN: not ipu run %t/block.ipu --trace --engine fast 2>&1 | FileCheck %s --check-prefix=FAST

// TRACE:      # "{{.*}}" runs "{{.*}}"
// TRACE-NEXT: s {{[0-9a-f]+}} setzi $m0, {{.*}} $m0=000
// TRACE-NEXT: s {{[0-9a-f]+}} call $m10,
// TRACE:      [[#LAUNCH:]] s {{[0-9a-f]+}} runall
// TRACE:      [[#LAUNCH + 18]] w0 {{[0-9a-f]+}} get $m{{[0-9]+}}, $WSR
// TRACE-NEXT: [[#LAUNCH + 19]] w1 {{.*}}=00000001
// TRACE:      simulated cycles
// NO-TILE: there is no tile 4: the last is 3
// FAST: --trace needs --engine instructions

// A package's code assembles again.
// RUN: ipu disasm %t/block.ipu -o %t/block.s && FileCheck %s --check-prefix=TEXT < %t/block.s
// RUN: ipu asm %t/block.s -o %t/block.bin && ipu disasm %t/block.bin -o %t/again.s
// RUN: ipu asm %t/again.s -o %t/again.bin && cmp %t/block.bin %t/again.bin

// TEXT:     // The values of the TAMP_ flags are stand-ins.
// TEXT-NOT: .word
// TEXT:     {{^}}amp_f16.depth:
// TEXT-NOT: .word

// With the flags' values given, the words differ and the results do not.
// RUN: echo "base = 'ipu21'" > %t/card.toml && echo "name = 'card'" >> %t/card.toml
// RUN: echo "amp.flags = { f16 = [9, 10, 11, 12], f32 = [1, 2, 3, 4, 5, 6, 7, 8] }" >> %t/card.toml
// RUN: ipu compile %S/Inputs/block.mlir --tiles 4 --precision f16 --target %t/card.toml -o %t/card.ipu
// RUN: ipu run %t/card.ipu -o %t/card.npz --engine instructions && cmp %t/fast.npz %t/card.npz
// RUN: ipu disasm %t/card.ipu | not grep stand-ins
// RUN: ipu asm %t/block.s --target %t/card.toml -o %t/card.bin && not cmp -s %t/block.bin %t/card.bin

// A kernel's name does not change its price.
// RUN: ipu compile %s --json > %t/prices && sed 's/<layer_norm /<mine /' %s > %t/mine.mlir
// RUN: ipu compile %t/mine.mlir --json >> %t/prices && FileCheck %s --check-prefix=PRICE < %t/prices

// PRICE: "cycles": [[CYCLES:[0-9]+]],
// PRICE: "cycles": [[CYCLES]],
!t = memref<24x1024xf16, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
tile.vertex @k #tile.kernel<layer_norm f16 by tile of $0:f16 where (x:f16) {t = sum(x); out = x}>

func.func @main(%x: tensor<24x1024xf16>) -> tensor<24x1024xf16> {
  %a = tile.buffer : !t
  %b = tile.buffer : !t
  tile.from_host %x to %a : tensor<24x1024xf16> to !t
  tile.compute @k ins(%a : !t) outs(%b : !t)
  %y = tile.to_host %b : !t -> tensor<24x1024xf16>
  return %y : tensor<24x1024xf16>
}
