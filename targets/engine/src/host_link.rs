//! Serves the packets that tiles have sent to the host.

use crate::chip::{ChipFault, Tile};
use crate::fabric::{Outbox, admit};
use crate::port::SOURCE;
use ipu_isa::csr::MUX_HOST;
use ipu_isa::host::{self, Header};
use ipu_machine::Target;

/// `pages` is the memory that the host has attached. A tile that its master has not named is not
/// served, and so waits for ever.
pub(crate) fn serve(
    tiles: &mut [impl Tile],
    target: &Target,
    pages: &mut [u8],
) -> Result<(), ChipFault> {
    let (mut bitmaps, mut streams) = ([[0; 2]; 64], Vec::new());
    for (number, tile) in tiles.iter_mut().enumerate() {
        let port = &tile.parts().0.port;
        let (own, is_master) = (target.topology().physical(number).0, port.is_master);
        let fault = |why| ChipFault::Tile(number, why);
        if port.is_busy() && port.controls[SOURCE] != MUX_HOST + host::master_of(own) {
            return Err(fault("it does not listen to the host through its master".into()));
        }
        let mut stream = Outbox::of(tile, &target.memory).map_err(fault)?.bytes;
        if is_master && host::master_of(own) == own {
            bitmaps[own as usize] = stream.first_chunk().map_or([0; 2], two_words);
            stream.drain(..stream.len().min(8));
        }
        streams.push((own, stream));
    }
    for (number, (tile, (own, stream))) in tiles.iter_mut().zip(streams).enumerate() {
        let (named, bit) = (bitmaps[host::master_of(own) as usize], host::bitmap([own]));
        if named[0] & bit[0] | named[1] & bit[1] != 0 {
            serve_one(tile, (own, &stream), target, pages)
                .map_err(|why| ChipFault::Tile(number, why))?;
        }
    }
    Ok(())
}

fn two_words(bytes: &[u8; 8]) -> [u32; 2] {
    [0, 1].map(|word| u32::from_le_bytes(bytes.as_chunks().0[word]))
}

fn serve_one(
    tile: &mut impl Tile,
    (own, mut stream): (u32, &[u8]),
    target: &Target,
    pages: &mut [u8],
) -> Result<(), String> {
    let (core, memory) = tile.parts();
    while let Some(words) = stream.split_off(..8).and_then(<[u8]>::first_chunk).map(two_words) {
        let wrong = || {
            format!(
                "it sends the host {:#010x} {:#010x}, which is no header of its own",
                words[0], words[1]
            )
        };
        let header = Header::of(words).filter(|it| it.tile == own).ok_or_else(wrong)?;
        let Header { host_offset, bytes, .. } = header;
        let page =
            pages.get_mut(host_offset as usize..).and_then(|it| it.get_mut(..bytes as usize));
        let page = page.filter(|_| host_offset % host::PAGE_BYTES + bytes <= host::PAGE_BYTES);
        let page = page.ok_or_else(|| {
            format!("a packet at {host_offset:#x} is not within a page of the host")
        })?;
        if let Some((address, _)) = header.read {
            memory[admit(&target.memory, &(address..address + bytes), 4, None)?]
                .copy_from_slice(page);
            let left = core.port.expected.checked_sub((bytes / 4).max(1));
            core.port.expected = left.ok_or("the host sends it more words than it expects")?;
        } else {
            let payload =
                stream.split_off(..bytes as usize).filter(|_| bytes <= host::MOST_WRITTEN);
            page.copy_from_slice(payload.ok_or("a packet to the host is cut short, or too long")?);
        }
    }
    Ok(())
}
