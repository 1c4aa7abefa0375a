// RUN: ipu run %s --tiles 64 --check --checked

// The column has no lanes, though the tensor that it is cut from has. So the slice cannot be part
// of an exchange that lays the column along its rows.
func.func @main(%x: tensor<32x16xf32>, %y: tensor<32x64xf32>) -> tensor<32x64xf32> {
  %w = nn.constant dense<0.125> : tensor<16x16xf32>
  %0 = nn.contract "ab,bc->ac" %x, %w : tensor<32x16xf32>, tensor<16x16xf32> -> tensor<32x16xf32>
  %1 = nn.tanh %0 : tensor<32x16xf32> -> tensor<32x16xf32>
  %2 = nn.slice %1 starts [0, 0] steps [1, 1] : tensor<32x16xf32> -> tensor<32x1xf32>
  %3 = nn.mul %y, %2 : tensor<32x64xf32>, tensor<32x1xf32> -> tensor<32x64xf32>
  return %3 : tensor<32x64xf32>
}
