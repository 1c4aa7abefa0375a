//! Chooses the element type of each nn op.
