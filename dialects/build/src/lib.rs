//! Build-script helper that turns a TableGen dialect into linkable code.
