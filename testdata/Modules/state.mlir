// RUN: ipu-opt %S/Inputs/decoder.mlir --ipu-rewrite --ipu-precision=precision=f16 | FileCheck %s --check-prefix=TYPED
// RUN: ipu-opt %S/Inputs/decoder.mlir --ipu-pipeline=tiles=8 -o %t.mlir && FileCheck %s --check-prefix=PLACED < %t.mlir

// Going on from any stage gives the same package.
// RUN: ipu compile %S/Inputs/decoder.mlir --tiles 8 -o %t.ipu | FileCheck %s --check-prefix=COMPILED
// RUN: ipu compile %S/Inputs/decoder.mlir --tiles 8 --emit planned -o %t.planned.mlir
// RUN: ipu compile %t.planned.mlir -o %t.again.ipu && cmp %t.ipu %t.again.ipu
// RUN: ipu compile %t.mlir -o %t.again.ipu && cmp %t.ipu %t.again.ipu

// RUN: ipu run %t.ipu --entry prefill --entry step --entry step --engine instructions --source %S/Inputs/decoder.mlir | FileCheck %s --check-prefix=RAN
// RUN: ipu report %t.ipu --entry step -o %t.html
// RUN: not ipu run %t.ipu 2>&1 | FileCheck %s --check-prefix=UNNAMED
// RUN: not ipu export %t.ipu -o %t.folder 2>&1 | FileCheck %s --check-prefix=CARD
// RUN: not ipu run %S/Inputs/decoder.mlir --entry step --precision auto --calibration %S/../Version1/Inputs/attention.in.npz 2>&1 | FileCheck %s --check-prefix=SAMPLES

// RUN: ipu-opt %s --canonicalize --cse | FileCheck %s --check-prefix=EFFECTS
// RUN: ipu-opt %s --ipu-rewrite | FileCheck %s --check-prefix=FORWARDED
// RUN: not ipu-opt %s --convert-nn-to-linalg 2>&1 | FileCheck %s --check-prefix=LINALG

// The cache keeps its type, so it is not cast twice in each step.
// TYPED-LABEL: func.func @step
// TYPED: %[[OLD:.*]] = nn.load @keys
// TYPED: %[[NEW:.*]] = nn.update %[[OLD]]{{.*}} -> tensor<16x32xf32>
// TYPED: nn.store %[[NEW]] to @keys

// PLACED: nn.state @keys
// PLACED-LABEL: func.func @prefill
// PLACED: tile.buffer {tile.state = @keys} : {{.*}} at #tile.per_tile<[[CACHE:[^>]*]]>
// PLACED: tile.buffer : memref<32x32xf32, {{.*}} at #tile.per_tile<[[WEIGHT:[^>]*]]>
// PLACED: func.func @step
// PLACED: tile.buffer {tile.state = @keys} : {{.*}} at #tile.per_tile<[[CACHE]]>
// PLACED: tile.buffer : memref<32x32xf32, {{.*}} at #tile.per_tile<[[WEIGHT]]>

// COMPILED: @prefill: {{[0-9]+}} simulated cycles
// COMPILED: @step: {{[0-9]+}} simulated cycles
// RAN: "nn.state @keys" agrees
// RAN-COUNT-2: "scores" agrees
// UNNAMED: name one of its functions with --entry: @prefill, @step
// CARD: an image for a card holds one function
// SAMPLES: samples cannot say what the state @keys will hold

// EFFECTS: nn.load
// EFFECTS: nn.store
// EFFECTS: nn.load
// FORWARDED: %[[SUM:.*]] = nn.add
// FORWARDED-NEXT: nn.store %[[SUM]]
// FORWARDED-NEXT: return %[[SUM]]
// LINALG: the state @sum has no linalg form

nn.state @sum : tensor<8xf32>

func.func @add(%x: tensor<8xf32>) -> tensor<8xf32> {
  %old = nn.load @sum : tensor<8xf32>
  %new = nn.add %old, %x : tensor<8xf32>, tensor<8xf32> -> tensor<8xf32>
  nn.store %new to @sum : tensor<8xf32>
  %again = nn.load @sum : tensor<8xf32>
  return %again : tensor<8xf32>
}
