"""Every case that is held against ONNX Runtime."""

import fused_cases
import layer_cases
import op_cases
import quantised_cases

CASES = op_cases.CASES | layer_cases.CASES | quantised_cases.CASES | fused_cases.CASES
