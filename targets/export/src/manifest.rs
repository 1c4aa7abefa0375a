//! What a host must know beside the image: how tensors lie in the files of the call `run`.

use crate::host_program::COUNTING_CYCLES;
use crate::transfers::{Transfers, status_words};
use ipu_isa::csr::FP_OVERFLOW;
use ipu_machine::Target;
use ipu_package::{Action, Package, Port};
use ipu_tensor::{BufferType, Interface, Tensor, TensorType};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const VERSION: u32 = 1;

/// `manifest.json`
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    version: u32,
    /// For a rung of the self-test, what it finds out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tests: String,
    /// For the input that lies beside it.
    pub simulated_cycles: u64,
    /// Whether that input raises the overflow flag. If so, it has been found harmless.
    pub raises_overflow_flag: bool,
    input_hash: String,
    target: String,
    tiles: usize,
    inputs: Vec<Named>,
    outputs: Vec<Named>,
    /// What else the host must know of those.
    pub interface: Interface,
    /// In the order of the files, each with its distinct shards end to end. The status ends the output.
    sent: Vec<Stored>,
    fetched: Vec<Stored>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Named {
    name: String,
    element: String,
    shape: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    /// A place among the inputs, or the outputs.
    tensor: usize,
    element: String,
    layout: String,
    offset: u64,
}

/// What the output of the call `run` holds.
pub struct Readout {
    /// In the order of [`Manifest::outputs`].
    pub outputs: Vec<Tensor>,
    /// As the tiles have counted them, without the host's transfers.
    pub cycles: u64,
    /// Whether any worker has raised the flag.
    pub has_overflowed: bool,
}

fn tensor(element: &str, shape: &[usize]) -> Result<TensorType, String> {
    let ty = TensorType::new(
        element.parse().map_err(|_| format!("{element:?} is no element type"))?,
        shape.to_vec(),
    );
    ty.check().map(|()| ty)
}

pub(crate) fn named(Port { name, ty }: &Port) -> Named {
    Named { name: name.clone(), element: ty.dtype.to_string(), shape: ty.shape.clone() }
}

pub(crate) fn ports(named: &[Named]) -> Result<Vec<Port>, String> {
    named
        .iter()
        .map(|it| Ok(Port { name: it.name.clone(), ty: tensor(&it.element, &it.shape)? }))
        .collect()
}

impl Stored {
    fn ty(&self, named: &[Named], tiles: usize) -> Result<BufferType, String> {
        let shape = &named.get(self.tensor).ok_or("a transfer names no tensor")?.shape;
        let layout = self.layout.parse().map_err(|why| format!("in a layout, {why}"))?;
        let ty = BufferType { tensor: tensor(&self.element, shape)?, layout };
        ty.check()?;
        let fits =
            ty.layout.tiles() <= tiles && ty.bytes_per_tile() <= ipu_isa::ADDRESS_LIMIT as usize;
        fits.then_some(ty).ok_or_else(|| "a tensor does not fit the tiles".into())
    }
}

/// Also says whether a value was too large for f16.
fn shards(ty: &BufferType, tensor: &Tensor) -> (Vec<u8>, bool) {
    ty.pack_all(&tensor.cast(ty.tensor.dtype))
}

impl Manifest {
    pub(crate) fn of(package: &Package, transfers: &Transfers) -> Self {
        let (mut sent, mut fetched) = (Vec::new(), Vec::new());
        for (step, stage) in
            package.steps.iter().filter(|it| it.action.is_transfer()).zip(&transfers.run)
        {
            let (list, tensor, buffer) = match step.action {
                Action::FromHost { input, buffer } => (&mut sent, input, buffer),
                Action::ToHost { output, buffer } => (&mut fetched, output, buffer),
                _ => continue,
            };
            let BufferType { tensor: stored, layout } = &package.buffers[buffer].ty;
            list.push(Stored {
                tensor,
                element: stored.dtype.to_string(),
                layout: layout.to_string(),
                offset: stage.file_offset,
            });
        }
        Self {
            version: VERSION,
            tests: String::new(),
            simulated_cycles: 0,
            raises_overflow_flag: false,
            input_hash: String::new(),
            target: package.target.to_toml(),
            tiles: package.target.tiles,
            inputs: package.inputs.iter().map(named).collect(),
            outputs: package.outputs.iter().map(named).collect(),
            interface: package.interface.clone(),
            sent,
            fetched,
        }
    }

    /// Indented, with a final newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a manifest is plain data") + "\n"
    }

    /// Its other methods check the rest.
    pub fn from_json(text: &[u8]) -> Result<Self, String> {
        let read: Self = serde_json::from_slice(text).map_err(|why| why.to_string())?;
        (read.version == VERSION)
            .then_some(read)
            .ok_or_else(|| format!("it is not of version {VERSION}"))
    }

    /// With the flags that the image holds.
    pub fn target(&self) -> Result<Target, String> {
        let target = Target::from_toml(&self.target)
            .map_err(|it| format!("in its target, {}", it.message))?;
        let target = target.on_tiles(self.tiles)?;
        crate::check_target(&target).map(|()| target)
    }

    /// In the model's own types.
    pub fn inputs(&self) -> Result<Vec<Port>, String> {
        ports(&self.inputs)
    }

    /// Likewise.
    pub fn outputs(&self) -> Result<Vec<Port>, String> {
        ports(&self.outputs)
    }

    /// Says that its figures are for this input of the call.
    pub fn set_input(&mut self, input: &[u8]) {
        self.input_hash = format!("{:016x}", xxh3_64(input));
    }

    /// Whether they are.
    pub fn is_for(&self, input: &[u8]) -> bool {
        u64::from_str_radix(&self.input_hash, 16) == Ok(xxh3_64(input))
    }

    /// The input of the call, from tensors of the types of [`Manifest::inputs`].
    pub fn pack(&self, inputs: &[Tensor]) -> Result<Vec<u8>, String> {
        let packed = |it: &Stored| {
            Ok::<_, String>(shards(&it.ty(&self.inputs, self.tiles)?, &inputs[it.tensor]).0)
        };
        Ok(self.sent.iter().map(packed).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Whether [`Manifest::pack`] has to put the largest f16 in the place of a value.
    pub fn overflows(&self, inputs: &[Tensor]) -> bool {
        let overflows = |it: &Stored| {
            it.ty(&self.inputs, self.tiles).is_ok_and(|ty| shards(&ty, &inputs[it.tensor]).1)
        };
        self.sent.iter().any(overflows)
    }

    /// The output of the call without its status, and with zeros for padding.
    pub fn pack_outputs(&self, outputs: &[Tensor]) -> Result<Vec<u8>, String> {
        let packed = |it: &Stored| {
            Ok::<_, String>(shards(&it.ty(&self.outputs, self.tiles)?, &outputs[it.tensor]).0)
        };
        Ok(self.fetched.iter().map(packed).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Reads the output of the call.
    pub fn unpack(&self, mut file: &[u8]) -> Result<Readout, String> {
        let (size, mut outputs) = (file.len(), vec![None; self.outputs.len()]);
        let wrong = || format!("its {size} bytes are not an output of this image");
        for stored in &self.fetched {
            let ty = stored.ty(&self.outputs, self.tiles)?;
            let mut bytes = vec![0; ty.tensor.bytes()];
            for tile in ty.sharded().first_holders() {
                let shard = file.split_off(..ty.bytes_on(tile)).ok_or_else(wrong)?;
                ty.sharded().shard(tile).unpack(
                    &ty.tensor.shape,
                    ty.tensor.dtype.bytes(),
                    shard,
                    &mut bytes,
                );
            }
            outputs[stored.tensor] = Some(Tensor::from_bytes(ty.tensor, bytes));
        }
        let words = status_words(self.sent.len() + self.fetched.len());
        (Some(file.len()) == self.tiles.checked_mul(4 * words)).then_some(()).ok_or_else(wrong)?;
        let column = |word| {
            file.as_chunks().0.iter().skip(word).step_by(words).map(|it| u32::from_le_bytes(*it))
        };
        let slowest = |word| column(word).max().unwrap_or(0).saturating_sub(COUNTING_CYCLES);
        Ok(Readout {
            outputs: outputs
                .into_iter()
                .collect::<Option<_>>()
                .ok_or("an output is never fetched")?,
            cycles: (1..words).map(slowest).map(u64::from).sum(),
            has_overflowed: column(0).any(|flags| flags & FP_OVERFLOW != 0),
        })
    }
}
