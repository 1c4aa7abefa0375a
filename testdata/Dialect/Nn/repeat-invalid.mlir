// RUN: ipu-opt %s --split-input-file --verify-diagnostics --ipu-rewrite

!x = tensor<4xf32>
func.func @one_trip(%x: !x) {
  // expected-error@+1 {{needs from 2 to 65536 trips, not 1}}
  %0 = nn.repeat 1 carry %h = %x : !x -> !x {
    nn.yield %h : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @short_sequence(%x: !x) {
  // expected-error@+1 {{needs a value for each of the 3 trips}}
  nn.repeat 3 each %w = [%x, %x] : !x {
    nn.yield
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @missing_operand(%x: !x) {
  // expected-error@+1 {{needs one value for each `carry`, and 2 for each `each`}}
  "nn.repeat"(%x) <{trips = 2, carried = 0}> ({
  ^bb0(%w: !x):
    nn.yield
  }) : (!x) -> ()
  return
}

// -----

!x = tensor<4xf32>
func.func @argument_type(%x: !x) {
  // expected-error@+1 {{needs arguments of the first trip's types}}
  "nn.repeat"(%x, %x) <{trips = 2, carried = 0}> ({
  ^bb0(%w: tensor<4xf16>):
    nn.yield
  }) : (!x, !x) -> ()
  return
}

// -----

!x = tensor<4xf32>
func.func @no_yield(%x: !x) {
  // expected-error@+1 {{needs a body that ends with nn.yield}}
  %0 = nn.repeat 2 carry %h = %x : !x -> !x {
    func.return
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @nested(%x: !x) {
  // expected-error@+1 {{cannot have nn.repeat in its body}}
  %0 = nn.repeat 2 carry %h = %x : !x -> !x {
    %1 = nn.repeat 2 carry %g = %h : !x -> !x { nn.yield %g : !x }
    nn.yield %1 : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @nothing_yielded(%x: !x) {
  // expected-error@+1 {{must yield the next value of each `carry`}}
  nn.repeat 2 carry %h = %x : !x {
    nn.yield
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @mixed_sequence(%x: !x, %y: tensor<4xf16>) {
  // expected-error@+1 {{needs a sequence in one type and layout}}
  nn.repeat 2 each %w = [%x, %y] : !x, tensor<4xf16> {
    nn.yield
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @carried_type_changes(%x: !x) {
  // expected-error@+1 {{needs a carried value in one type and layout}}
  %0 = nn.repeat 2 carry %h = %x : !x -> tensor<4xf16> {
    %1 = nn.cast %h : !x -> tensor<4xf16>
    nn.yield %1 : tensor<4xf16>
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @result_type(%x: !x) {
  // expected-error@+1 {{needs a result and what it yields in one type and layout}}
  %0 = nn.repeat 2 carry %h = %x : !x -> tensor<4xf16> {
    nn.yield %h : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @too_few_scales(%x: !x) {
  // expected-error@+1 {{needs `nn.scales` on a cast to f8, with a scale for each trip}}
  %0 = nn.repeat 2 carry %h = %x : !x -> !x {
    %1 = nn.cast %h {nn.scales = array<i64: -4>} : !x -> tensor<4xf8E4M3FNUZ, {scale = -4}>
    nn.yield %h : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @result_scale(%x: !x) {
  // expected-error@+1 {{yields 4xf8E4M3FNUZ[-3] in its last trip}}
  %0 = nn.repeat 2 -> tensor<4xf8E4M3FNUZ, {scale = -4}> {
    %1 = nn.cast %x {nn.scales = array<i64: -4, -3>} : !x -> tensor<4xf8E4M3FNUZ, {scale = -4}>
    nn.yield %1 : tensor<4xf8E4M3FNUZ, {scale = -4}>
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @too_long(%x: !x) {
  // expected-error@+1 {{makes a graph of more than 1048576 ops}}
  %0 = nn.repeat 65536 carry %h = %x : !x -> !x {
    %v0 = nn.relu %h : !x -> !x
    %v1 = nn.relu %h : !x -> !x
    %v2 = nn.relu %h : !x -> !x
    %v3 = nn.relu %h : !x -> !x
    %v4 = nn.relu %h : !x -> !x
    %v5 = nn.relu %h : !x -> !x
    %v6 = nn.relu %h : !x -> !x
    %v7 = nn.relu %h : !x -> !x
    %v8 = nn.relu %h : !x -> !x
    %v9 = nn.relu %h : !x -> !x
    %v10 = nn.relu %h : !x -> !x
    %v11 = nn.relu %h : !x -> !x
    %v12 = nn.relu %h : !x -> !x
    %v13 = nn.relu %h : !x -> !x
    %v14 = nn.relu %h : !x -> !x
    %v15 = nn.relu %h : !x -> !x
    nn.yield %h : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @among_tiles(%x: !x) attributes {tile.program} {
  // expected-error@+1 {{cannot be in a tile program}}
  %0 = nn.repeat 2 carry %h = %x : !x -> !x {
    nn.yield %h : !x
  }
  return
}

// -----

func.func @stray_yield() {
  // expected-error@+1 {{expects parent op 'nn.repeat'}}
  nn.yield
}

// -----

func.func @too_few_collected(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a yield, and 3 results, for each of `nn.collected`}}
  %0:2 = nn.repeat 3 carry %h = %x : tensor<4xf32> -> (tensor<4xf32>, tensor<4xf32>) attributes {nn.collected = 1} {
    nn.yield %h, %h : tensor<4xf32>, tensor<4xf32>
  }
  return
}

// -----

func.func @collected_of_another_type(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs collected results of the type that it yields}}
  %0:3 = nn.repeat 2 carry %h = %x : tensor<4xf32> -> (tensor<4xf32>, tensor<4xf32>, tensor<8xf32>) attributes {nn.collected = 1} {
    nn.yield %h, %h : tensor<4xf32>, tensor<4xf32>
  }
  return
}
