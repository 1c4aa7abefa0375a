// RUN: ipu-opt %s --split-input-file --ipu-lower --mlir-print-debuginfo=false | FileCheck %s

// Launches and barriers that lowering spares.

!row = tensor<1x64xf16, #nn.layout<grid [*:8], grain [1, 4], order [d0, d1]>>
!parts = tensor<1x64xf16, #nn.layout<grid [d1:2, *:3], grain [1, 16], order [d1/16, d0]>>

// CHECK: #tile.kernel<standardise f16 by part
// CHECK-LABEL: @a_repeated_norm_stores_the_part_that_is_wanted
// CHECK: tile.compute @standardise_f16
// CHECK-NEXT: tile.to_host
func.func @a_repeated_norm_stores_the_part_that_is_wanted(%a: tensor<1x64xf16>) -> !parts {
  %x = nn.distribute %a : tensor<1x64xf16> -> !row
  %0 = nn.standardise %x mean 0.0 epsilon 1.0e-5 : !row -> !row
  %1 = nn.relayout %0 : !row -> !parts
  return %1 : !parts
}

// -----

!twins = tensor<64xf16, #nn.layout<grid [d0:2, *:2], grain [4], order [d0]>>
!half = tensor<32xf16, #nn.layout<grid [d0:2], grain [4], order [d0]>>

// The first half is on its tiles already, but their twins can send it.
// CHECK-LABEL: @a_small_copy_joins_an_exchange
// CHECK-COUNT-1: tile.exchange
// CHECK-NOT: tile.exchange
// CHECK-NOT: @copy
// CHECK: return
func.func @a_small_copy_joins_an_exchange(%a: tensor<64xf16>) -> !half {
  %x = nn.distribute %a : tensor<64xf16> -> !twins
  %0 = nn.slice %x starts [0] steps [1] : !twins -> !half
  %1 = nn.slice %x starts [32] steps [1] : !twins -> !half
  %2 = nn.mul %0, %1 : !half, !half -> !half
  return %2 : !half
}

// -----

!rows = tensor<8x8xf16, #nn.layout<grid [d0:2], grain [4, 4], order [d0, d1]>>
!turned = tensor<8x8xf16, #nn.layout<grid [d0:2], grain [4, 4], order [d1, d0]>>
!whole = tensor<8x8xf16, #nn.layout<grid [*:2], grain [4, 4], order [d1, d0]>>

// CHECK-LABEL: @a_shuffle_does_not_part_two_moves
// CHECK-NOT: tile.exchange
// CHECK: tile.compute @shuffle_f16
// CHECK-COUNT-1: tile.exchange
// CHECK-NOT: tile.exchange
// CHECK: return
func.func @a_shuffle_does_not_part_two_moves(%a: tensor<8x8xf16>, %b: tensor<8x8xf16>) -> !whole {
  %x = nn.distribute %a : tensor<8x8xf16> -> !turned
  %y = nn.distribute %b : tensor<8x8xf16> -> !rows
  %0 = nn.relayout %x : !turned -> !whole
  %1 = nn.relayout %y : !rows -> !turned
  %2 = nn.relayout %1 : !turned -> !whole
  %3 = nn.add %0, %2 : !whole, !whole -> !whole
  return %3 : !whole
}

// -----

!host = tensor<16x8xf16>
!x = tensor<16x8xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!rows = tensor<16x8xf16, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
!w = tensor<8x8xf16, #nn.layout<grid [], grain [16, 16], order [d0/16, d1]>>
!large = tensor<16384xf16, #nn.layout<grid [], grain [4], order [d0]>>

// CHECK-LABEL: @padding_is_cleared_before_the_loop_if_there_is_room
// CHECK: tile.compute @zero_f16
// CHECK: tile.repeat 3
// CHECK-NOT: @zero
// CHECK: tile.yield
func.func @padding_is_cleared_before_the_loop_if_there_is_room(%a: !host, %b: tensor<16384xf16>) -> (!rows, !large) {
  %c = nn.constant dense<1.0> : tensor<8x8xf16>
  %w = nn.distribute %c : tensor<8x8xf16> -> !w
  %x = nn.distribute %a : !host -> !rows
  %large = nn.distribute %b : tensor<16384xf16> -> !large
  %y = nn.repeat 3 carry %h = %x : !rows -> !rows {
    %0 = nn.relayout %h : !rows -> !x
    %1 = nn.contract "mk,kn->mn" %0, %w : !x, !w -> !x
    %2 = nn.relayout %1 : !x -> !rows
    nn.yield %2 : !rows
  }
  return %y, %large : !rows, !large
}

// -----

!host = tensor<16x8xf16>
!x = tensor<16x8xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!rows = tensor<16x8xf16, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
!w = tensor<8x8xf16, #nn.layout<grid [], grain [16, 16], order [d0/16, d1]>>

// The product writes what it likes into the padding of its result.
// CHECK-LABEL: @padding_that_a_vertex_writes_is_cleared_in_each_trip
// CHECK: tile.repeat 3
// CHECK: tile.compute @amp_f16
// CHECK: tile.compute @zero_f16
// CHECK: tile.compute @amp_f16
func.func @padding_that_a_vertex_writes_is_cleared_in_each_trip(%a: !host) -> !rows {
  %c = nn.constant dense<1.0> : tensor<8x8xf16>
  %w = nn.distribute %c : tensor<8x8xf16> -> !w
  %x = nn.distribute %a : !host -> !rows
  %y = nn.repeat 3 carry %h = %x : !rows -> !rows {
    %0 = nn.relayout %h : !rows -> !x
    %1 = nn.contract "mk,kn->mn" %0, %w : !x, !w -> !x
    %2 = nn.contract "mk,kn->mn" %1, %w : !x, !w -> !x
    %3 = nn.relayout %2 : !x -> !rows
    nn.yield %3 : !rows
  }
  return %y : !rows
}

// -----

!x = tensor<16x16xf16, #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>>
!terms = tensor<4x16x16xf16, #nn.layout<grid [], grain [1, 1, 16], order [d0, d2/16, d1]>>

// CHECK-LABEL: @a_total_starts_as_zeros_and_grows_in_place
// CHECK-NOT: tile.preload
// CHECK: tile.compute @zero_f16
// CHECK: tile.repeat 3
// CHECK: tile.compute @sum_map_f16
// CHECK-NEXT: tile.yield
func.func @a_total_starts_as_zeros_and_grows_in_place(%a: tensor<4x16x16xf16>) -> !x {
  %terms = nn.distribute %a : tensor<4x16x16xf16> -> !terms
  %c = nn.splat 0.0 : tensor<16x16xf16>
  %zeros = nn.distribute %c : tensor<16x16xf16> -> !x
  %y = nn.repeat 3 carry %total = %zeros : !x -> !x {
    %0 = nn.sum_partials %terms : !terms -> !x
    %1 = nn.add %0, %total : !x, !x -> !x
    nn.yield %1 : !x
  }
  return %y : !x
}

// -----

!host = tensor<16x6xf16>
!rows = tensor<16x6xf16, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
!win = tensor<1x16x6xf16, #nn.layout<grid [], grain [1, 1, 4], order [d0, d1, d2]>>
!x = tensor<1x16x6xf16, #nn.layout<grid [], grain [1, 1, 16], order [d0, d2/16, d1]>>
!w = tensor<6x6xf16, #nn.layout<grid [], grain [16, 16], order [d0/16, d1]>>
!large = tensor<16384xf16, #nn.layout<grid [], grain [4], order [d0]>>
// The windows were cleared whole, but their ragged groups arrive with the padding of the rows.
// CHECK-LABEL: @padding_that_windows_bring_is_cleared_in_each_trip
// CHECK: tile.repeat 3
// CHECK: tile.compute @zero_f16 {{.*}}<padding>
// CHECK: tile.compute @amp_f16
func.func @padding_that_windows_bring_is_cleared_in_each_trip(%a: !host, %b: tensor<16384xf16>) -> (!rows, !large) {
  %c = nn.constant dense<1.0> : tensor<6x6xf16>
  %w = nn.distribute %c : tensor<6x6xf16> -> !w
  %x = nn.distribute %a : !host -> !rows
  %large = nn.distribute %b : tensor<16384xf16> -> !large
  %y = nn.repeat 3 carry %h = %x : !rows -> !rows {
    %e = nn.div %h, %x : !rows, !rows -> !rows
    %l = nn.mul %e, %x : !rows, !rows -> !rows
    %p = nn.windows %l axes [0] strides [1] dilations [1] before [1] : !rows -> !win
    %0 = nn.relayout %p : !win -> !x
    %1 = nn.contract "tmk,kn->tmn" %0, %w : !x, !w -> !x
    %2 = nn.reshape %1 : !x -> !rows
    %3 = nn.add %2, %h : !rows, !rows -> !rows
    nn.yield %3 : !rows
  }
  return %y, %large : !rows, !large
}
