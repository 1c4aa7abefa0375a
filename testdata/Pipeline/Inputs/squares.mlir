// What ../written-kernels.mlir computes.
!t = tensor<12x400xf32>
func.func @main(%x: !t) -> (!t, !t) {
  %0 = nn.mul %x, %x : !t, !t -> !t
  return %0, %0 : !t, !t
}
