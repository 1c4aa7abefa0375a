//! Static schedules for exchange phases.
