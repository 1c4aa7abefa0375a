//! The reference interpreter, which defines what each nn op computes.
