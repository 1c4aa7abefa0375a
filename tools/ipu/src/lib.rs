//! The ipu and ipu-opt commands.
