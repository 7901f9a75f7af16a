//! The crates keep the structure that docs/architecture.md describes.

mod imports;
mod language_names;
mod source;
