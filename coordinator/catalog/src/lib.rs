//! The catalog as a pure state machine.
