//! Whether one version got worse than another.
