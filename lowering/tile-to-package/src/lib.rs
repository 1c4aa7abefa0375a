//! Turns a placed tile program into a package.
