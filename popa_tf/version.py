"""The version of popa. A test checks that it equals the wheel's, in rust_channel/Cargo.toml."""

VERSION = "0.3.0"
