// A pass's mistake is a located error and exit code 1, never a signal.
// DEFINE: %{passes} =
// DEFINE: %{fails} = sh -c 'ipu-opt %s %{passes}; echo exit $?' 2>&1 | FileCheck %s --check-prefix

func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = nn.tanh %x : tensor<4x8xf32> -> tensor<4x8xf32>
  %1 = nn.add %0, %x : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// REDEFINE: %{passes} = --test-faulty-pass=fault=ill-typed
// RUN: %{fails}=GRAPH-TYPES
// GRAPH-TYPES: faulty-passes.mlir:7:8: error: nn.add: cannot take 1 operands
// GRAPH-TYPES: exit 1{{$}}

// REDEFINE: %{passes} = --test-faulty-pass=fault=erase
// RUN: %{fails}=GRAPH-ERASED
// GRAPH-ERASED: faulty-passes.mlir:6:8: error: nn.tanh: uses node 0, which is not defined by then
// GRAPH-ERASED: exit 1{{$}}

// REDEFINE: %{passes} = --ipu-pipeline=tiles=2 --test-faulty-pass=fault=ill-typed
// RUN: %{fails}=TILE-TYPES
// TILE-TYPES: faulty-passes.mlir:{{[5-7]}}:{{[0-9]+}}: error: 'tile.from_host' op the host has {{.*}}, but the buffer holds 4x8xi32
// TILE-TYPES: exit 1{{$}}

// Without the verifier, the mistake is found by whatever reads the IR next.
// REDEFINE: %{passes} = --ipu-pipeline=tiles=2 --test-faulty-pass=fault=ill-typed --verify-each=false | ipu-opt
// RUN: %{fails}=UNVERIFIED
// UNVERIFIED: error: 'tile.from_host' op the host has
// UNVERIFIED: exit 1{{$}}

// REDEFINE: %{passes} = --ipu-pipeline=tiles=2 --test-faulty-pass=fault=erase
// RUN: %{fails}=TILE-ERASED
// TILE-ERASED: faulty-passes.mlir:{{[5-7]}}:{{[0-9]+}}: error: 'tile.from_host' op uses buffer 0, which is not defined by then
// TILE-ERASED: exit 1{{$}}

// REDEFINE: %{passes} = --test-faulty-pass=fault=panic
// RUN: %{fails}=PANIC
// PANIC: faulty_pass.rs
// PANIC: faulty-passes.mlir:5:1: error: test-faulty-pass panicked: on purpose
// PANIC: exit 1{{$}}

// A reproducer holds the input and the whole pipeline, with options that have spaces in them.
// RUN: rm -f %t.whole.mlir %t.local.mlir
// REDEFINE: %{passes} = --ipu-pipeline="tiles=2 pin={7:8=grid 2x1}" --test-faulty-pass=fault=panic --mlir-pass-pipeline-crash-reproducer=%t.whole.mlir
// RUN: %{fails}=PANIC
// RUN: FileCheck %s --check-prefix=WHOLE < %t.whole.mlir
// WHOLE: nn.tanh
// WHOLE: pipeline: "builtin.module(inline{{.*}}ipu-rewrite{{.*}}7:8=grid 2x1{{.*}}test-faulty-pass{fault=panic})"
// RUN: sh -c 'ipu-opt %t.whole.mlir --run-reproducer; echo exit $?' 2>&1 | FileCheck %s --check-prefix=PANIC

// A local one holds the IR just before the pass that failed, and that pass alone.
// REDEFINE: %{passes} = --ipu-pipeline=tiles=2 --test-faulty-pass=fault=erase --mlir-disable-threading --mlir-pass-pipeline-local-reproducer --mlir-pass-pipeline-crash-reproducer=%t.local.mlir
// RUN: %{fails}=TILE-ERASED
// RUN: FileCheck %s --check-prefix=LOCAL < %t.local.mlir
// LOCAL: tile.compute
// LOCAL: pipeline: "builtin.module(test-faulty-pass{fault=erase})"
// RUN: sh -c 'ipu-opt %t.local.mlir --run-reproducer; echo exit $?' 2>&1 | FileCheck %s --check-prefix=TILE-ERASED
