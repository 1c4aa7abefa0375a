//! Builds, imports and runs small models.

use crate::element_type::code_of;
use crate::proto::*;
use crate::{Options, import};
use ipu_nn::{DType, Graph, Op, Tensor, TensorType};
use prost::Message;
use std::{fs, path::PathBuf, rc::Rc};
use tempfile::TempDir;

pub fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_f32(TensorType::new(DType::F32, shape), values)
}

pub fn ints(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::from_i64(TensorType::new(DType::I64, shape), values)
}

pub fn list(values: &[i64]) -> Tensor {
    ints(&[values.len()], values)
}

/// 0, 1, 2, ...
pub fn counting(shape: &[usize]) -> Tensor {
    floats(shape, &(0..shape.iter().product()).map(|i: usize| i as f32).collect::<Vec<_>>())
}

#[track_caller]
pub fn assert_close(actual: &Tensor, shape: &[usize], expected: &[f32]) {
    let values = actual.to_f32();
    assert_eq!((&actual.ty().shape[..], values.len()), (shape, expected.len()));
    let close = values.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-5 * b.abs().max(1.0));
    assert!(close, "{values:?} is not {expected:?}");
}

pub fn int(name: &str, i: i64) -> Attribute {
    Attribute { i, ..attribute(name, AttributeType::Int) }
}

pub fn int_list(name: &str, values: &[i64]) -> Attribute {
    Attribute { ints: values.into(), ..attribute(name, AttributeType::Ints) }
}

pub fn float(name: &str, f: f32) -> Attribute {
    Attribute { f, ..attribute(name, AttributeType::Float) }
}

pub fn text(name: &str, value: &'static str) -> Attribute {
    Attribute { s: value.into(), ..attribute(name, AttributeType::String) }
}

pub fn attribute(name: &str, kind: AttributeType) -> Attribute {
    Attribute { name: name.into(), kind: kind.into(), ..Default::default() }
}

/// `inputs` and `outputs` are names between commas.
pub fn node(op: &str, inputs: &str, outputs: &str, attributes: &[Attribute]) -> NodeProto {
    let [input, output] =
        [inputs, outputs].map(|names| names.split_terminator(',').map(Into::into).collect());
    NodeProto {
        input,
        output,
        op_type: op.into(),
        attribute: attributes.into(),
        ..Default::default()
    }
}

pub fn without_data(name: &str, ty: &TensorType) -> TensorProto {
    let dims = ty.shape.iter().map(|&extent| extent as i64).collect();
    TensorProto { name: name.into(), dims, data_type: code_of(ty.dtype), ..Default::default() }
}

pub fn raw(name: &str, tensor: &Tensor) -> TensorProto {
    TensorProto { raw_data: tensor.bytes().clone(), ..without_data(name, tensor.ty()) }
}

pub fn mnemonics(graph: &Graph) -> Vec<&'static str> {
    let computed = graph.nodes().iter().filter(|node| !matches!(node.op, Op::Input { .. }));
    computed.map(|node| node.op.mnemonic()).collect()
}

/// A model whose first output is `y`, and values for its inputs.
pub struct Case {
    pub graph: GraphProto,
    pub functions: Vec<FunctionProto>,
    pub options: Options,
    pub folder: Rc<TempDir>,
    opset: i64,
    inputs: Vec<Tensor>,
}

impl Case {
    pub fn new(opset: i64) -> Self {
        Self::in_folder(opset, Rc::new(TempDir::new().unwrap()))
    }

    pub fn in_folder(opset: i64, folder: Rc<TempDir>) -> Self {
        let (graph, functions, options, inputs) = Default::default();
        Self { graph, functions, options, folder, opset, inputs }.output("y")
    }

    /// One node, whose operands are `inputs` and then `constants`.
    pub fn single(
        opset: i64,
        op: &str,
        inputs: &[&Tensor],
        constants: &[&Tensor],
        attributes: &[Attribute],
    ) -> Self {
        let names: Vec<_> = (0..inputs.len() + constants.len()).map(|i| format!("x{i}")).collect();
        let mut case = Self::new(opset).node(op, &names.join(","), "y", attributes);
        for (name, tensor) in names.iter().zip(inputs) {
            case = case.input(name, tensor);
        }
        for (name, tensor) in names[inputs.len()..].iter().zip(constants) {
            case = case.initializer(raw(name, tensor));
        }
        case
    }

    pub fn input(self, name: &str, value: &Tensor) -> Self {
        let extents: Vec<_> = value.ty().shape.iter().map(usize::to_string).collect();
        self.declared_input(name, &extents.join(","), value)
    }

    /// `shape` is as in `batch,?,3`.
    pub fn declared_input(mut self, name: &str, shape: &str, value: &Tensor) -> Self {
        let dimension = |text: &str| match text.parse() {
            Ok(extent) => Dimension { dim_value: Some(extent), ..Default::default() },
            Err(_) => Dimension { dim_value: None, dim_param: text.replace('?', "") },
        };
        let shape = Some(ShapeProto { dim: shape.split_terminator(',').map(dimension).collect() });
        let tensor_type = Some(TensorTypeProto { elem_type: code_of(value.ty().dtype), shape });
        self.graph.input.push(ValueInfo { name: name.into(), ty: Some(TypeProto { tensor_type }) });
        self.inputs.push(value.clone());
        self
    }

    pub fn initializer(mut self, tensor: TensorProto) -> Self {
        self.graph.initializer.push(tensor);
        self
    }

    pub fn output(mut self, name: &str) -> Self {
        self.graph.output.push(ValueInfo { name: name.into(), ty: None });
        self
    }

    pub fn node(mut self, op: &str, inputs: &str, outputs: &str, attributes: &[Attribute]) -> Self {
        self.graph.node.push(node(op, inputs, outputs, attributes));
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let opset_import = vec![OperatorSetId { domain: String::new(), version: self.opset }];
        ModelProto {
            ir_version: 10,
            graph: Some(self.graph.clone()),
            opset_import,
            functions: self.functions.clone(),
        }
        .encode_to_vec()
    }

    pub fn write(&self, bytes: &[u8]) -> PathBuf {
        let path = self.folder.path().join("model.onnx");
        // A new file, since an earlier graph's constants may still map the old one.
        _ = fs::remove_file(&path);
        fs::write(&path, bytes).unwrap();
        path
    }

    #[track_caller]
    pub fn import(&self) -> Graph {
        import(&self.write(&self.bytes()), &self.options).unwrap()
    }

    #[track_caller]
    pub fn outputs(&self) -> Vec<Tensor> {
        ipu_reference::run(&self.import(), &self.inputs).unwrap()
    }

    #[track_caller]
    pub fn gives(&self, shape: &[usize], expected: &[f32]) {
        assert_close(&self.outputs()[0], shape, expected);
    }

    /// Checks that the elements are 0, 1, 2, ... in `shape`.
    #[track_caller]
    pub fn counts_in(&self, shape: &[usize]) {
        self.gives(shape, &counting(shape).to_f32());
    }

    #[track_caller]
    pub fn fails_with(&self, expected: &str) {
        let error = import(&self.write(&self.bytes()), &self.options).unwrap_err().to_string();
        assert!(error.contains(expected), "{error:?} lacks {expected:?}");
    }
}
