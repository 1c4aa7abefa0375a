//! The versioned package format.
