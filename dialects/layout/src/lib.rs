//! Which tile and byte holds each element, and what moves between two layouts.
