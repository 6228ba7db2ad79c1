//! The plugin, on real images and a strict test double of the driver.

mod commands;
mod images;
mod programs;
mod rig;
#[path = "../support/mod.rs"]
mod support;
