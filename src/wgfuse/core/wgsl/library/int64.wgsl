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

fn wg_below(high: u32, low: u32, count: u32) -> u32 {
    return u32((u64(high) * u64(count) + u64(wg_mul_high(low, count))) >> 32);
}

fn wg_joined(a: vec2u) -> u64 {
    return u64(a.x) | (u64(a.y) << 32);
}

fn wg_halves(a: u64) -> vec2u {
    return vec2(u32(a), u32(a >> 32));
}

// As in pairs.wgsl.
fn wg_mul_sticky(a: vec2u, b: vec2u) -> vec2u {
    let low = u64(a.x) * u64(b.x);
    let middle = (low >> 32) + u64(a.x) * u64(b.y) + u64(a.y) * u64(b.x);
    let kept = wg_halves(((u64(a.y) * u64(b.y)) << 22) + (middle >> 10));
    return vec2(kept.x | min(u32(low) | (u32(middle) & 0x3ff), 1u), kept.y);
}
