//! Bindings of layouts, fading and mobility.

mod arguments;
pub mod fading;
pub mod layout;
pub mod movement;
