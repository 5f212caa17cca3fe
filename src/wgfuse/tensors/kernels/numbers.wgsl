// PyTorch's numbers, where they differ from WGSL's. A kernel gets only the functions that it calls.

// Rounds to the nearest float16, ties to even. WGSL's own may truncate, and has no infinity.
fn wg_float16_bits(x: f32) -> u32 {
    let bits = wg_word(x);
    let size = bits & 0x7fffffff;
    let normal = min((size - 0x38000000 + 0xfff + ((size >> 13) & 1)) >> 13, 0x7c00u);
    let finite = select(normal, u32(round(abs(x) * 0x1p24)), size < 0x38800000);
    return select(finite, 0x7e00u, wg_isnan(x)) | ((bits >> 16) & 0x8000);
}

fn wg_bfloat16_bits(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select((bits + 0x7fff + ((bits >> 16) & 1)) >> 16, 0x7fc0u, wg_isnan(x));
}

// Drivers may assume that nothing is NaN, and turn `!(a < b)` into `a >= b`.
fn wg_ordered(a: f32, b: f32) -> bool {
    return !(wg_isnan(a) | wg_isnan(b));
}

// An int64 is held in 32 bits, so these raise where its value would leave them.
// PyTorch leaves that of an infinity or a NaN undefined, and T5 makes some that it then drops.
fn wg_long(x: f32) -> i32 {
    let finite = select(0.0, x, wg_isfinite(x));
    check((finite >= -0x1p31) & (finite < 0x1p31), OVERFLOW);
    return i32(finite);
}

fn wg_long_add(a: i32, b: i32) -> i32 {
    check(!wg_add_overflows(a, b), OVERFLOW);
    return a + b;
}

fn wg_long_sub(a: i32, b: i32) -> i32 {
    check(!wg_sub_overflows(a, b), OVERFLOW);
    return a - b;
}

fn wg_long_mul(a: i32, b: i32) -> i32 {
    check(!wg_mul_overflows(a, b), OVERFLOW);
    return a * b;
}

fn wg_long_shift_left(a: i32, places: i32) -> i32 {
    let shifted = wg_shift_left_i32(a, places);
    check(u32(places) > 63 || wg_shift_right_i32(shifted, places) == a, OVERFLOW);
    return shifted;
}

fn wg_long_quotient(a: i32, b: i32, quotient: i32) -> i32 {
    check(u32(a) != 0x80000000 || b != -1, OVERFLOW);
    return quotient;
}

fn wg_shift_left_i32(a: i32, places: i32) -> i32 {
    return select(wg_shl(a, places), 0, u32(places) > 31);
}

fn wg_shift_right_i32(a: i32, places: i32) -> i32 {
    return a >> min(u32(places), 31u);
}

fn wg_divisor(b: i32) -> i32 {
    check(b != 0, ZERO_DIVISOR);
    return b;
}

// Rounds towards zero. Signed division is wrong on NVIDIA's Vulkan driver (wgpu 9578).
fn wg_truncdiv(a: i32, b: i32) -> i32 {
    let quotient = i32(u32(abs(a)) / u32(abs(b)));
    return select(quotient, -quotient, (a ^ b) < 0);
}

fn wg_require(holds: bool) -> bool {
    check(holds, BAD_VALUE);
    return holds;
}

// An index that came from a tensor.
fn wg_position(index: i32, size: i32) -> i32 {
    check(u32(index) < u32(size), BAD_INDEX);
    return index;
}
