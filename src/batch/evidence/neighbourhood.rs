//! Chooses the operations that a page holds in full, so that its size does not depend on the history's.

use std::ops::Range;

use crate::kernel::history::OpId;

/// The operations nearest to `anchors`, at most `most` of the `total`, as ascending ranges. A binary search finds the
/// greatest distance that fits.
///
/// If there are more than `most` anchors, the last ones are kept, since the operation to blame is among those.
pub(super) fn around(anchors: &[OpId], total: usize, most: usize) -> Vec<Range<usize>> {
    let mut anchors: Vec<usize> = anchors.iter().map(|&id| id as usize).collect();
    anchors.sort_unstable();
    anchors.drain(..anchors.len().saturating_sub(most));
    if anchors.is_empty() {
        anchors.push(0);
    }
    let (mut fits, mut too_far) = (0, total + 1);
    while fits + 1 < too_far {
        let reach = fits.midpoint(too_far);
        if within(&anchors, reach, total).iter().map(Range::len).sum::<usize>() <= most {
            fits = reach;
        } else {
            too_far = reach;
        }
    }
    within(&anchors, fits, total)
}

/// The operations that are at most `reach` from an anchor.
fn within(anchors: &[usize], reach: usize, total: usize) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for &anchor in anchors {
        let near = anchor.saturating_sub(reach)..total.min(anchor + reach + 1);
        match ranges.last_mut() {
            Some(last) if near.start <= last.end => last.end = near.end,
            _ => ranges.push(near),
        }
    }
    ranges
}
