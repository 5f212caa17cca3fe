// Faster forms, for a device with 64-bit integers.

// The high word of a 64-bit product.
fn wg_mul_high(a: u32, b: u32) -> u32 {
    return u32((u64(a) * u64(b)) >> 32);
}

fn wg_philox_round(state: vec4u, key: vec2u) -> vec4u {
    let products = vec2<u64>(state.zx) * vec2<u64>(0xcd9e8d57, 0xd2511f53);
    let high = vec2u(products >> vec2(32u)) ^ state.yw ^ key;
    return vec4(high.x, u32(products.x), high.y, u32(products.y));
}
