use super::support::*;
use crate::import;
use crate::proto::{KeyValue, TensorProto};
use ipu_nn::{DType, Op, Tensor};
use prost::encoding::encode_varint;
use std::os::unix::fs::symlink;
use std::path::{Component, PathBuf};
use std::{env, fs};

fn holding(tensor: TensorProto) -> Case {
    Case::new(13).initializer(tensor).node("Identity", "w", "y", &[])
}

/// Stores `tensor` in the field that is named for its type.
fn typed(tensor: &Tensor) -> TensorProto {
    let mut proto = without_data("w", tensor.ty());
    let varints = |values: Vec<i64>| {
        let mut bytes = Vec::new();
        values.into_iter().for_each(|value| encode_varint(value as u64, &mut bytes));
        vec![bytes.into()]
    };
    let bits = |half: &[u8]| u16::from_le_bytes([half[0], half[1]]).into();
    match tensor.ty().dtype {
        DType::F32 => proto.float_data = vec![tensor.bytes().clone()],
        DType::F16 => proto.int32_data = varints(tensor.bytes().chunks(2).map(bits).collect()),
        DType::U32 => proto.uint64_data = varints(tensor.to_i64()),
        DType::I32 | DType::Bool => proto.int32_data = varints(tensor.to_i64()),
        DType::I64 => proto.int64_data = varints(tensor.to_i64()),
        DType::F8 { .. } => unreachable!("the importer takes no f8"),
    }
    proto
}

#[test]
fn tensors_past_one_kibibyte_stay_in_the_file() {
    for dtype in [DType::F16, DType::F32, DType::I32, DType::I64, DType::U32, DType::Bool] {
        let limit = 1024 / dtype.bytes() as i64;
        for (length, op) in [(limit, "constant"), (limit + 1, "weight")] {
            let tensor = list(&Vec::from_iter(-5..length - 5)).cast(dtype);
            for case in [raw("w", &tensor), typed(&tensor)].map(holding) {
                assert_eq!(mnemonics(&case.import()), [op]);
                assert_eq!(case.outputs()[0], tensor);
            }
        }
    }
}

#[test]
fn an_initializer_that_is_also_an_input_is_a_weight() {
    let graph = holding(raw("w", &counting(&[300]))).input("w", &counting(&[300])).import();
    assert_eq!((graph.inputs().count(), mnemonics(&graph)), (0, vec!["weight"]));
    assert_eq!(graph[0].location.name(), Some("w"));
}

#[test]
fn declared_sizes_must_match_the_data() {
    let declared = |dims: &[i64], tensor| holding(TensorProto { dims: dims.into(), ..tensor });
    let w = || raw("w", &counting(&[2]));
    declared(&[3], w()).fails_with("\"w\": is declared as 3xf32, but holds 8 bytes");
    declared(&[1 << 39], typed(&list(&[1]))).fails_with("but holds 1 bytes");
    declared(&[1], typed(&list(&[1, 2]))).fails_with("does not hold 1 varints");
    declared(&[1 << 62, 1 << 62], w()).fails_with("has more than");
    declared(&[-2], w()).fails_with("negative extent");
    holding(without_data("w", counting(&[2]).ty())).fails_with("holds no data");
}

#[test]
fn unsupported_element_types_matter_only_if_used() {
    let complex = |name| TensorProto { data_type: 14, ..raw(name, &list(&[0])) };
    holding(complex("w")).fails_with("\"w\": the element type complex64 is not supported");
    holding(raw("w", &counting(&[2]))).initializer(complex("unused")).counts_in(&[2]);
}

fn external(shape: &[usize], fields: &[(&str, &str)]) -> TensorProto {
    let entry = |&(key, value): &(&str, &str)| KeyValue { key: key.into(), value: value.into() };
    let external_data = fields.iter().map(entry).collect();
    TensorProto { external_data, is_external: true, ..without_data("w", counting(shape).ty()) }
}

fn add_external(location: &str, offset: &str, length: &str) -> Case {
    let w = external(&[2], &[("location", location), ("offset", offset), ("length", length)]);
    let case = Case::new(13).input("x", &floats(&[2], &[1., 2.])).initializer(w);
    let stored = floats(&[4], &[0., 0., 10., 20.]);
    fs::write(case.folder.path().join("w.bin"), stored.bytes()).unwrap();
    case.node("Add", "x,w", "y", &[])
}

#[test]
fn external_data_is_read_from_beside_the_model() {
    add_external("w.bin", "8", "8").gives(&[2], &[11., 22.]);
    add_external("./w.bin", "4", "8").gives(&[2], &[1., 12.]);
}

#[test]
fn bad_external_data_names_the_tensor() {
    add_external("lost.bin", "8", "8").fails_with("\"w\": its external data file");
    add_external("w.bin", "12", "8").fails_with("\"w\": its external data ends at byte 20");
    add_external("w.bin", "18446744073709551615", "8").fails_with("ends at byte");
    add_external("w.bin", "-1", "8").fails_with("has the offset \"-1\"");
    add_external("w.bin", "8", "4").fails_with("\"w\": is declared as 2xf32");
    let other = add_external("w.bin", "8", "8");
    let absolute = other.folder.path().join("w.bin");
    for location in ["../w.bin", "a/../../w.bin", absolute.to_str().unwrap()] {
        add_external(location, "8", "8").fails_with("is outside the model's folder");
    }
}

#[test]
fn a_relative_model_path_gives_absolute_weights() {
    let case = holding(external(&[300], &[("location", "w.bin")]));
    fs::write(case.folder.path().join("w.bin"), counting(&[300]).bytes()).unwrap();
    let (here, path) = (env::current_dir().unwrap(), case.write(&case.bytes()));
    let to_root = here.components().skip(1).map(|_| Component::ParentDir);
    let relative: PathBuf = to_root.chain(path.components().skip(1)).collect();
    let graph = import(&relative, &case.options).unwrap();
    assert!(matches!(&graph[0].op, Op::Weight(weight) if weight.file.is_absolute()));
    assert_eq!(ipu_reference::run(&graph, &[]).unwrap(), [counting(&[300])]);
}

#[test]
fn links_may_lead_only_to_where_the_model_is() {
    let (case, elsewhere) = (add_external("link.bin", "8", "8"), add_external("w.bin", "8", "8"));
    let here = |name| case.folder.path().join(name);
    symlink(elsewhere.folder.path().join("w.bin"), here("link.bin")).unwrap();
    case.fails_with("\"w\": its external data \"link.bin\" is outside the model's folder");
    // As in a Hugging Face cache, the model is a link to that folder too.
    symlink(elsewhere.write(&case.bytes()), here("link.onnx")).unwrap();
    assert!(import(&here("link.onnx"), &case.options).is_ok());
}
