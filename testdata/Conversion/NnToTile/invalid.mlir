// RUN: ipu-opt %s --split-input-file --ipu-lower --verify-diagnostics

func.func @unplanned(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{nn.relu has no layout; run ipu-plan first}}
  %0 = nn.relu %x : tensor<4xf32> -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

!rows = tensor<4x8xf16, #nn.layout<grid [d0:2], grain [1, 4], order [d0, d1]>>
!turned = tensor<4x8xf16, #nn.layout<grid [d1:2], grain [4, 4], order [d1, d0]>>

func.func @an_exchange_and_a_shuffle_at_once(%x: tensor<4x8xf16>) -> !turned {
  %0 = nn.distribute %x : tensor<4x8xf16> -> !rows
  // expected-error @below {{would break up groups of elements}}
  %1 = nn.relayout %0 : !rows -> !turned
  return %1 : !turned
}

// -----

!rows = tensor<4x8xf16, #nn.layout<grid [d0:2], grain [1, 4], order [d0, d1]>>

func.func @a_row_that_is_not_the_vector_axis(%x: tensor<4x8xf16>) -> !rows {
  %0 = nn.distribute %x : tensor<4x8xf16> -> !rows
  // expected-error @below {{d0 must be the vector axis}}
  %1 = nn.softmax %0 axis 0 : !rows -> !rows
  return %1 : !rows
}

// -----

!rows = tensor<4x4xf16, #nn.layout<grid [d0:2], grain [1, 4], order [d0, d1]>>

func.func @a_transpose_that_would_move_data(%x: tensor<4x4xf16>) -> !rows {
  %0 = nn.distribute %x : tensor<4x4xf16> -> !rows
  // expected-error @below {{its layout must be <grid [d1:2], grain [4, 1], order [d1, d0]>}}
  %1 = nn.transpose %0 [1, 0] : !rows -> !rows
  return %1 : !rows
}

// -----

!narrow = tensor<8x8xf16, #nn.layout<grid [], grain [8, 8], order [d1/8, d0]>>

func.func @panels_of_another_machine(%x: tensor<8x8xf16>) -> !narrow {
  %0 = nn.distribute %x : tensor<8x8xf16> -> !narrow
  // expected-error @below {{needs panels 16 deep and 16 columns wide}}
  %1 = nn.contract "mk,nk->mn" %0, %0 : !narrow, !narrow -> !narrow
  return %1 : !narrow
}

// -----

!everywhere = tensor<4xf16, #nn.layout<grid [*:2000], grain [4], order [d0]>>

func.func @too_many_tiles(%x: tensor<4xf16>) -> !everywhere {
  // expected-error @below {{the layout needs 2000 tiles, but there are 1472}}
  %0 = nn.distribute %x : tensor<4xf16> -> !everywhere
  return %0 : !everywhere
}
