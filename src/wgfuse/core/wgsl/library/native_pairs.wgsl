// The arithmetic of pairs.wgsl in a device's own 64-bit integers. This needs int64.wgsl too.
// It is not for NVIDIA, whose driver 580 gets it wrong in some loops, such as one of
// `c = (c - m + a * (b & 1)) % m`. To hide operands from it cures only some of those.

fn wg_add_i64(a: vec2u, b: vec2u) -> vec2u {
    return wg_halves(wg_joined(a) + wg_joined(b));
}

fn wg_sub_i64(a: vec2u, b: vec2u) -> vec2u {
    return wg_halves(wg_joined(a) - wg_joined(b));
}

fn wg_mul_i64(a: vec2u, b: vec2u) -> vec2u {
    return wg_halves(wg_joined(a) * wg_joined(b));
}

fn wg_shift_left(a: vec2u, places: u32) -> vec2u {
    return wg_halves(wg_joined(a) << (places & 63));
}

fn wg_shift_right(a: vec2u, places: u32) -> vec2u {
    return wg_halves(wg_joined(a) >> (places & 63));
}

fn wg_udiv_u64(a: vec2u, b: vec2u) -> vec2u {
    return wg_halves(wg_joined(a) / wg_joined(b));
}

fn wg_umod_u64(a: vec2u, b: vec2u) -> vec2u {
    return wg_halves(wg_joined(a) % wg_joined(b));
}
