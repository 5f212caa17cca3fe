// Faster forms, for a device with 64-bit integers.

// The high word of a 64-bit product.
fn wg_mul_high(a: u32, b: u32) -> u32 {
    return u32((u64(a) * u64(b)) >> 32);
}
