// RUN: ipu run %s --tiles 4 --check | FileCheck %s

// What torch-mlir writes around a model: a global that nothing reads, a check of a static shape,
// and statistics in f64.
// CHECK: agrees with the reference interpreter

#all = affine_map<(d0, d1) -> (d0, d1)>
#rows = affine_map<(d0, d1) -> (d0)>

module attributes {torch.debug_module_name = "Sums"} {
  ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
  func.func @forward(%x: tensor<4x8xf32>) -> tensor<4xf32> {
    %one = arith.constant 1 : index
    %eight = arith.constant 8 : index
    %width = tensor.dim %x, %one : tensor<4x8xf32>
    %matches = arith.cmpi eq, %width, %eight : index
    cf.assert %matches, "mismatched size for broadcast"
    %zero = arith.constant 0.0 : f64
    %empty = tensor.empty() : tensor<4xf64>
    %zeros = linalg.fill ins(%zero : f64) outs(%empty : tensor<4xf64>) -> tensor<4xf64>
    %sums = linalg.generic {indexing_maps = [#all, #rows], iterator_types = ["parallel", "reduction"]}
        ins(%x : tensor<4x8xf32>) outs(%zeros : tensor<4xf64>) {
    ^bb0(%in: f32, %out: f64):
      %wide = arith.extf %in : f32 to f64
      %sum = arith.addf %wide, %out : f64
      linalg.yield %sum : f64
    } -> tensor<4xf64>
    %result = arith.truncf %sums : tensor<4xf64> to tensor<4xf32>
    return %result : tensor<4xf32>
  }
}
