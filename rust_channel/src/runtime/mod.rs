//! Infrastructure for kernels: SIMD, elementary functions, threads, memory checks and strided arrays.

pub mod array;
pub mod maths;
pub mod memory;
pub mod simd;
pub mod team;
pub mod threads;
