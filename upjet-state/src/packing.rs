//! Compresses what is kept in memory between reconciles.
//!
//! One object or state is too short to compress well, but those of one kind are much alike. So each
//! is stored as its difference from a sample of its kind.

use std::sync::{Arc, OnceLock};

use lz4_flex::block;

/// Each packing reads the whole sample, so a huge one would slow down all of its kind.
const LONGEST_SAMPLE: usize = 16 << 10;

/// Packs byte strings that resemble each other.
#[derive(Default)]
pub struct Packer {
    sample: OnceLock<Arc<Sample>>,
}

/// Compressed bytes.
#[derive(Clone)]
pub struct Packed {
    sample: Option<Arc<Sample>>,
    bytes: Box<[u8]>,
}

/// Boxed apart from its count, which makes the pointer in each [`Packed`] one word.
struct Sample(Box<[u8]>);

impl Packer {
    /// Packs `bytes`. The first that are `typical` become the sample.
    pub fn pack(&self, bytes: &[u8], is_typical: bool) -> Packed {
        let start = || Arc::new(Sample(bytes[..bytes.len().min(LONGEST_SAMPLE)].into()));
        let sample = match is_typical {
            true => Some(self.sample.get_or_init(start)),
            false => self.sample.get(),
        };
        let packed = block::compress_prepend_size_with_dict(bytes, dictionary(sample));
        Packed {
            sample: sample.cloned(),
            // Copying allocates the exact size. Shrinking in place would fragment the heap.
            bytes: packed.as_slice().into(),
        }
    }
}

impl Packed {
    /// The bytes that were packed.
    pub fn unpack(&self) -> Vec<u8> {
        block::decompress_size_prepended_with_dict(&self.bytes, dictionary(self.sample.as_ref()))
            .expect("only a packer makes these bytes")
    }

    /// How many bytes were packed. The packed size is not told: it shows how much they have in
    /// common with the sample, which may hold someone else's secret.
    pub fn unpacked_len(&self) -> usize {
        block::uncompressed_size(&self.bytes).map_or(0, |(length, _)| length)
    }
}

fn dictionary(sample: Option<&Arc<Sample>>) -> &[u8] {
    sample.map_or(&[], |sample| &sample.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(number: usize) -> Vec<u8> {
        let words = (0..200).map(|word| format!("{:x} ", word * 0x9E37_79B9_u64));
        format!("{number} {}", String::from_iter(words)).into_bytes()
    }

    #[test]
    fn bytes_come_back_whenever_they_were_packed_and_whatever_their_size() {
        let packer = Packer::default();
        let huge = text(0).repeat(100);
        let inputs = [
            (text(1), false),
            (huge, true),
            (vec![], true),
            (text(2), true),
        ];
        let packed: Vec<_> = inputs.iter().map(|(it, is)| packer.pack(it, *is)).collect();
        for ((bytes, _), packed) in inputs.iter().zip(packed) {
            assert_eq!(
                (&packed.unpack(), packed.unpacked_len()),
                (bytes, bytes.len())
            );
        }
    }

    #[test]
    fn what_resembles_the_sample_takes_little_room() {
        let packer = Packer::default();
        assert!(packer.pack(&text(1), false).bytes.len() > 1500);
        packer.pack(&text(2), true);
        assert!(packer.pack(&text(3), false).bytes.len() < 50);
    }
}
