// Python's integer arithmetic, where it differs from WGSL's. Signed division is never used:
// NVIDIA's Vulkan driver gets `%` wrong for negative operands (wgpu 9578).

// Rounds down, as `//` does.
fn wg_floordiv(a: i32, b: i32) -> i32 {
    let x = u32(abs(a));
    let y = u32(abs(b));
    let quotient = i32(x / y);
    return select(quotient, -quotient - i32(x % y != 0), (a ^ b) < 0);
}

// Has the sign of the divisor, as `%` does.
fn wg_mod(a: i32, b: i32) -> i32 {
    return a - wg_floordiv(a, b) * b;
}

fn wg_shl(a: i32, places: i32) -> i32 {
    return i32(u32(a) << u32(places));
}

fn wg_shr(a: i32, places: i32) -> i32 {
    return a >> u32(places);
}

// A sum has overflowed if its sign differs from that of both operands.
fn wg_add_overflows(a: i32, b: i32) -> bool {
    let sum = i32(u32(a) + u32(b));
    return ((a ^ sum) & (b ^ sum)) < 0;
}

fn wg_sub_overflows(a: i32, b: i32) -> bool {
    let difference = i32(u32(a) - u32(b));
    return ((a ^ b) & (a ^ difference)) < 0;
}

// A product that wrapped is off by a multiple of 2^32, far more than float rounding.
fn wg_mul_overflows(a: i32, b: i32) -> bool {
    return abs(f32(a) * f32(b) - f32(i32(u32(a) * u32(b)))) > 1e9;
}

// The high word of a 64-bit product.
fn wg_mul_high(a: u32, b: u32) -> u32 {
    let low = (a & 0xffff) * (b & 0xffff);
    let first = (a >> 16) * (b & 0xffff) + (low >> 16);
    let second = (a & 0xffff) * (b >> 16) + (first & 0xffff);
    return (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16);
}

fn wg_clamp_index(index: i32, last: i32) -> i32 {
    return i32(min(u32(index), u32(last)));
}
