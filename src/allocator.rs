//! The binary's allocator: mimalloc for small blocks, and the system's for large ones.
//!
//! A sweep allocates rows on one thread and frees them on another, which glibc does slowly. With mimalloc, a sweep of a
//! million rows takes 30% less time. But mimalloc copies a large array as it grows, and keeps the old one for a while,
//! which adds a third to the memory of a large check.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

/// glibc's default `mmap` threshold. A block this large gets its own mapping, which can grow without being copied.
const LARGE_BLOCK: usize = 128 << 10;

pub struct BySize;

fn is_large(size: usize) -> bool {
    size >= LARGE_BLOCK
}

// SAFETY: a block belongs to the allocator that its present size chooses. Callers give that size with every block, and
// `realloc` moves a block whose new size chooses the other.
unsafe impl GlobalAlloc for BySize {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { if is_large(layout.size()) { System.alloc(layout) } else { MiMalloc.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { if is_large(layout.size()) { System.alloc_zeroed(layout) } else { MiMalloc.alloc_zeroed(layout) } }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { if is_large(layout.size()) { System.dealloc(block, layout) } else { MiMalloc.dealloc(block, layout) } }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match (is_large(layout.size()), is_large(size)) {
            (true, true) => unsafe { System.realloc(block, layout, size) },
            (false, false) => unsafe { MiMalloc.realloc(block, layout, size) },
            // SAFETY: the caller promises that `size` makes a layout with this alignment, and the blocks are distinct.
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, layout.size().min(size));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LARGE_BLOCK;

    #[test]
    fn a_block_keeps_its_bytes_as_it_passes_between_the_allocators() {
        let expected = || (0..=u8::MAX).cycle();
        let mut bytes = Vec::new();
        for byte in expected().take(4 * LARGE_BLOCK) {
            bytes.push(byte);
        }
        assert!(bytes.iter().copied().eq(expected().take(4 * LARGE_BLOCK)));
        bytes.truncate(1000);
        bytes.shrink_to_fit();
        assert!(bytes.into_iter().eq(expected().take(1000)));
    }
}
