// RUN: ipu compile %s --tiles 2 --emit tile -o %t.mlir && FileCheck %s < %t.mlir
// RUN: ipu run %s --tiles 2 --check --checked -o %t.npz

// The first pass keeps the sum of the two operands, which the later ones would add again.
// CHECK: standardise f16 {{.*}} of add({{.*}}) where (x:f16) {out = x; total = sum(out);{{.*}} out = add(out, near);

// Without that, the bits are the same.
// RUN: sed 's/out = x; total = sum(out)/total = sum(x)/; s/out = add(out, near)/out = add(x, near)/' %t.mlir > %t.plain.mlir
// RUN: ipu run %t.plain.mlir -o %t.plain.npz && cmp %t.npz %t.plain.npz

!x = tensor<12x384xf16>
func.func @main(%x: !x, %y: !x, %z: !x) -> !x {
  %0 = nn.mul %x, %y : !x, !x -> !x
  %1 = nn.add %0, %z : !x, !x -> !x
  %2 = nn.standardise %1 mean 1.0 epsilon 1.0e-5 : !x -> !x
  return %2 : !x
}
