//! The binary's allocator, which chooses among three by the size of a block.
//!
//! - Small blocks come from mimalloc. A sweep allocates rows on one thread and frees them on another, which glibc does
//!   slowly. With mimalloc, a sweep of a million rows takes 30% less time.
//! - Larger ones come from the system's allocator. mimalloc copies an array as it grows, and keeps the old one for a
//!   while, which adds a third to the memory of a large check.
//! - The largest are backed by huge pages, on Linux. That spares most page faults, which takes 10% to 15% off the time
//!   of a large check.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

#[cfg(target_os = "linux")]
mod huge_pages;

#[cfg(not(target_os = "linux"))]
use std::alloc::System as HugePages;
use std::alloc::{GlobalAlloc, Layout, System};

#[cfg(target_os = "linux")]
use huge_pages::HugePages;
use mimalloc::MiMalloc;

/// glibc's default `mmap` threshold. A block this large gets its own mapping, which can grow without being copied.
const LARGE_BLOCK: usize = 128 << 10;
/// One huge page. Smaller blocks would waste more than they gain.
const HUGE_BLOCK: usize = 2 << 20;
/// Every mapping has this alignment.
const SMALLEST_PAGE: usize = 4 << 10;

pub struct BySize;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Size {
    Small,
    Large,
    Huge,
}

impl Size {
    #[inline]
    fn of(layout: Layout) -> Size {
        match layout.size() {
            ..LARGE_BLOCK => Size::Small,
            HUGE_BLOCK.. if layout.align() <= SMALLEST_PAGE => Size::Huge,
            _ => Size::Large,
        }
    }
}

// SAFETY: a block belongs to the allocator that its present layout chooses. Callers give that layout with every block,
// and `realloc` moves a block whose new size chooses another.
unsafe impl GlobalAlloc for BySize {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match Size::of(layout) {
            Size::Small => unsafe { MiMalloc.alloc(layout) },
            Size::Large => unsafe { System.alloc(layout) },
            Size::Huge => unsafe { HugePages.alloc(layout) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match Size::of(layout) {
            Size::Small => unsafe { MiMalloc.alloc_zeroed(layout) },
            Size::Large => unsafe { System.alloc_zeroed(layout) },
            Size::Huge => unsafe { HugePages.alloc_zeroed(layout) },
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match Size::of(layout) {
            Size::Small => unsafe { MiMalloc.dealloc(block, layout) },
            Size::Large => unsafe { System.dealloc(block, layout) },
            Size::Huge => unsafe { HugePages.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a layout with this alignment.
        let new_layout = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        match (Size::of(layout), Size::of(new_layout)) {
            (Size::Small, Size::Small) => unsafe { MiMalloc.realloc(block, layout, size) },
            (Size::Large, Size::Large) => unsafe { System.realloc(block, layout, size) },
            (Size::Huge, Size::Huge) => unsafe { HugePages.realloc(block, layout, size) },
            // SAFETY: the blocks are distinct, and each has at least the bytes that are copied.
            _ => unsafe {
                let moved = self.alloc(new_layout);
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
    use super::{HUGE_BLOCK, LARGE_BLOCK};

    #[test]
    fn a_block_keeps_its_bytes_as_it_passes_between_the_allocators() {
        let expected = || (0..251).cycle();
        let mut bytes = Vec::<u8>::new();
        for byte in expected().take(8 * HUGE_BLOCK) {
            bytes.push(byte);
        }
        for length in [8 * HUGE_BLOCK, 3 * HUGE_BLOCK + 1, HUGE_BLOCK, LARGE_BLOCK, 1000] {
            bytes.truncate(length);
            bytes.shrink_to_fit();
            assert!(bytes.iter().copied().eq(expected().take(length)), "{length}");
        }
    }

    #[test]
    fn a_zeroed_block_shows_nothing_of_an_earlier_one() {
        for length in [1000, LARGE_BLOCK, HUGE_BLOCK] {
            drop(std::hint::black_box(vec![1u8; length]));
            assert!(std::hint::black_box(vec![0u8; length]).iter().all(|&byte| byte == 0), "{length}");
        }
    }
}
