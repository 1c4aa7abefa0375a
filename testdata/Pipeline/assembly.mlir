// RUN: split-file %s %t
// RUN: ipu asm %t/good.s -o %t/good.bin
// RUN: ipu disasm %t/good.bin -o %t/again.s && FileCheck %s < %t/again.s
// RUN: ipu asm %t/again.s -o %t/again.bin && cmp %t/good.bin %t/again.bin

// As an editor on Windows saves it.
// RUN: printf '\357\273\277' > %t/saved.s && sed 's/$/\r/' %t/good.s >> %t/saved.s
// RUN: ipu asm %t/saved.s -o %t/saved.bin && cmp %t/good.bin %t/saved.bin

// RUN: rm -f %t/bad.bin && not ipu asm %t/bad.s -o %t/bad.bin 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not test -e %t/bad.bin
// RUN: printf 'abcde' > %t/odd.bin && not ipu disasm %t/odd.bin 2>&1 | FileCheck %s --check-prefix=ODD

// CHECK:      .origin 0x4c000
// CHECK-NEXT: [[TOP:.L4c000]]:
// CHECK-NEXT: ld64step $a0:1, $m15, $m0+=, 1
// CHECK-NEXT: rpt $m2, 0
// CHECK-NEXT: f16v4hihov4amp $a2:3, $a0:1, $a4:5, TAMP_F16V4_E4_P1
// CHECK-NEXT: brnzdec $m3, [[TOP]]
// CHECK-NEXT: send 3, 0x14000, 1

// BAD: error: {{.*}}bad.s:2:17: `add` cannot take
// ODD: odd.bin has 5 bytes, which are not whole words

//--- good.s
top:
  ld64step $a0:1, $mzero, $m0+=, 1
  rpt $m2, (2f - 1f) / 8 - 1
1:
  { nop; f16v4hihov4amp $a2:3, $a0:1, $a4:5, TAMP_F16V4_E4_P1 }
2:
  brnzdec $m3, top
  send 3, 0x50000 / 4, 1
//--- bad.s
  nop
  add $m0, $m1, $a2
