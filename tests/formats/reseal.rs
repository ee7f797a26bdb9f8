//! Repairs the checksums of a `test.jepsen`, which would otherwise stop every mutation before it is decoded.

/// `file` with the right checksum in each block that follows on from the first.
pub fn resealed(file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    let mut at = 18;
    while file.starts_with(b"JEPSEN")
        && let Some(&length) = file.get(at..).and_then(<[u8]>::first_chunk)
        && let length @ 28.. = u64::from_be_bytes(length) as usize
        && let Some(block) = file[at..].get_mut(..length)
    {
        block[8..12].fill(0);
        let checksum = crc32fast::hash(&[&block[28..], &block[..28]].concat());
        block[8..12].copy_from_slice(&checksum.to_be_bytes());
        at += length;
    }
    file
}
