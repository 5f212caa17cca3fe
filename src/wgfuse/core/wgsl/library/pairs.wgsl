// 64-bit integers as pairs of words, (low, high), in two's complement. Signed and unsigned ones
// share the functions that wrap. Every shift count is masked, as not all drivers do that.

fn wg_add_i64(a: vec2u, b: vec2u) -> vec2u {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn wg_sub_i64(a: vec2u, b: vec2u) -> vec2u {
    return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn wg_mul_i64(a: vec2u, b: vec2u) -> vec2u {
    return vec2(a.x * b.x, wg_mul_high(a.x, b.x) + a.x * b.y + a.y * b.x);
}

fn wg_neg_i64(a: vec2u) -> vec2u {
    return wg_sub_i64(vec2u(), a);
}

// -a if the top bit of `sign` is set, and otherwise a.
fn wg_signed_i64(a: vec2u, sign: u32) -> vec2u {
    return select(a, wg_neg_i64(a), i32(sign) < 0);
}

fn wg_abs_i64(a: vec2u) -> vec2u {
    return wg_signed_i64(a, a.y);
}

fn wg_is_zero_i64(a: vec2u) -> bool {
    return (a.x | a.y) == 0;
}

fn wg_eq_i64(a: vec2u, b: vec2u) -> bool {
    return all(a == b);
}

fn wg_lt_i64(a: vec2u, b: vec2u) -> bool {
    return (i32(a.y) < i32(b.y)) | ((a.y == b.y) & (a.x < b.x));
}

fn wg_le_i64(a: vec2u, b: vec2u) -> bool {
    return !wg_lt_i64(b, a);
}

fn wg_lt_u64(a: vec2u, b: vec2u) -> bool {
    return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x));
}

fn wg_le_u64(a: vec2u, b: vec2u) -> bool {
    return !wg_lt_u64(b, a);
}

fn wg_min_i64(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, wg_lt_i64(b, a));
}

fn wg_max_i64(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, wg_lt_i64(a, b));
}

fn wg_min_u64(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, wg_lt_u64(b, a));
}

fn wg_max_u64(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, wg_lt_u64(a, b));
}

// The bits that cross between the words move in two shifts, as one of 32 places is not defined.
fn wg_shift_left(a: vec2u, places: u32) -> vec2u {
    let low = a.x << (places & 31);
    let high = (a.y << (places & 31)) | ((a.x >> 1) >> (~places & 31));
    return select(vec2(low, high), vec2(0, low), (places & 32) != 0);
}

fn wg_shift_right(a: vec2u, places: u32) -> vec2u {
    let low = (a.x >> (places & 31)) | ((a.y << 1) << (~places & 31));
    let high = a.y >> (places & 31);
    return select(vec2(low, high), vec2(high, 0), (places & 32) != 0);
}

fn wg_shl_i64(a: vec2u, places: vec2u) -> vec2u {
    return wg_shift_left(a, places.x);
}

fn wg_shr_u64(a: vec2u, places: vec2u) -> vec2u {
    return wg_shift_right(a, places.x);
}

fn wg_shr_i64(a: vec2u, places: vec2u) -> vec2u {
    let low = wg_shift_right(a, places.x & 31).x;
    let high = u32(i32(a.y) >> (places.x & 31));
    return select(vec2(low, high), vec2(high, u32(i32(a.y) >> 31)), (places.x & 32) != 0);
}

fn wg_leading_zeros(a: vec2u) -> u32 {
    return countLeadingZeros(select(a.y, a.x, a.y == 0)) + select(0u, 32u, a.y == 0);
}

// a × b / 2^42 for a, b < 2^53, with its last bit set if it is inexact. Digits of 14 bits leave
// room in a word for a whole column of the long multiplication, and for its carry.
fn wg_mul_sticky(a: vec2u, b: vec2u) -> vec2u {
    let x = vec4(a.x, a.x >> 14, (a.x >> 28) | (a.y << 4), a.y >> 10) & vec4(0x3fffu);
    let y = vec4(b.x, b.x >> 14, (b.x >> 28) | (b.y << 4), b.y >> 10) & vec4(0x3fffu);
    let c0 = x.x * y.x;
    let c1 = (c0 >> 14) + x.x * y.y + x.y * y.x;
    let c2 = (c1 >> 14) + x.x * y.z + x.y * y.y + x.z * y.x;
    let c3 = (c2 >> 14) + x.x * y.w + x.y * y.z + x.z * y.y + x.w * y.x;
    let c4 = x.y * y.w + x.z * y.z + x.w * y.y;
    let c5 = x.z * y.w + x.w * y.z;
    let low = c3 + (c4 << 14) + (c5 << 28);
    let high = ((x.w * y.w) << 10) + ((c5 + ((c4 + (c3 >> 14)) >> 14)) >> 4);
    return vec2(low | min((c0 | c1 | c2) & 0x3fff, 1u), high);
}

// An unsigned integer, to within two units in the last place.
fn wg_roughly(a: vec2u) -> f32 {
    return f32(a.y) * 0x1p32 + f32(a.x);
}

// (quotient, remainder), by long division with digits that floats estimate. The reciprocal is made
// too small by more than all rounding errors together, so no digit is too large and the remainder
// never goes below zero. Each step leaves under 2^-18 of the quotient, plus its digit's last place.
fn wg_divide_u64(a: vec2u, b: vec2u) -> vec4u {
    if (a.y | b.y) == 0 {
        let quotient = a.x / b.x;
        return vec4(quotient, 0, a.x - quotient * b.x, 0);
    }
    let reciprocal = (1.0 - 0x1p-19) / wg_roughly(b);
    let first = u32(wg_roughly(a) * reciprocal * 0x1p-32);
    var rest = vec2(a.x, a.y - first * b.x);
    let second = wg_shift_left(vec2(u32(wg_roughly(rest) * reciprocal * 0x1p-16), 0), 16u);
    rest = wg_sub_i64(rest, wg_mul_i64(second, b));
    let third = u32(wg_roughly(rest) * reciprocal);
    rest = wg_sub_i64(rest, wg_mul_i64(vec2(third, 0), b));
    let fourth = u32(wg_roughly(rest) * reciprocal);
    rest = wg_sub_i64(rest, wg_mul_i64(vec2(fourth, 0), b));
    let short = wg_le_u64(b, rest);
    let quotient = wg_add_i64(second, vec2(third + fourth + u32(short), first));
    return vec4(quotient, select(rest, wg_sub_i64(rest, b), short));
}

fn wg_udiv_u64(a: vec2u, b: vec2u) -> vec2u {
    return wg_divide_u64(a, b).xy;
}

fn wg_umod_u64(a: vec2u, b: vec2u) -> vec2u {
    return wg_divide_u64(a, b).zw;
}

// Rounds down, as `//` does. A negative quotient is -1 - (|a| - 1) / |b|.
fn wg_floordiv_i64(a: vec2u, b: vec2u) -> vec2u {
    let negative = (i32(a.y ^ b.y) < 0) & !wg_is_zero_i64(a);
    let quotient = wg_udiv_u64(wg_sub_i64(wg_abs_i64(a), vec2(u32(negative), 0)), wg_abs_i64(b));
    return select(quotient, ~quotient, negative);
}

// Has the sign of the divisor, as `%` does.
fn wg_mod_i64(a: vec2u, b: vec2u) -> vec2u {
    return wg_sub_i64(a, wg_mul_i64(wg_floordiv_i64(a, b), b));
}

// A sum has overflowed if its sign differs from that of both operands.
fn wg_add_overflows_i64(a: vec2u, b: vec2u) -> bool {
    let sum = wg_add_i64(a, b);
    return i32((a.y ^ sum.y) & (b.y ^ sum.y)) < 0;
}

fn wg_sub_overflows_i64(a: vec2u, b: vec2u) -> bool {
    return i32((a.y ^ b.y) & (a.y ^ wg_sub_i64(a, b).y)) < 0;
}

// Floats tell a product that is far too large. One that is just too large wraps to the wrong sign.
fn wg_mul_overflows_i64(a: vec2u, b: vec2u) -> bool {
    let size = wg_roughly(wg_abs_i64(a)) * wg_roughly(wg_abs_i64(b));
    return (size > 0x1.8p63) | ((size > 0.0) & (i32(a.y ^ b.y ^ wg_mul_i64(a, b).y) < 0));
}

fn wg_to_i64_i32(a: i32) -> vec2u {
    return vec2(u32(a), u32(a >> 31));
}

// The rounding is done here, as WGSL lets a conversion round either way.
fn wg_to_f32_u64(a: vec2u) -> f32 {
    let zeros = wg_leading_zeros(a);
    let top = wg_shift_left(a, zeros);
    let kept = top.y >> 8;
    let up = ((top.y & 0xff) | min(top.x | (kept & 1), 1u)) > 0x80;
    return bitcast<f32>(select(((189 - zeros) << 23) + kept + u32(up), 0, zeros == 64));
}

fn wg_to_f32_i64(a: vec2u) -> f32 {
    return bitcast<f32>(bitcast<u32>(wg_to_f32_u64(wg_abs_i64(a))) | (a.y & 0x80000000));
}

// This ignores the sign.
fn wg_to_u64_f32(x: f32) -> vec2u {
    let bits = bitcast<u32>(x);
    let exponent = (bits >> 23) & 0xff;
    let whole = wg_shift_right(vec2(0, (bits << 8) | 0x80000000), 190 - exponent);
    return select(whole, vec2u(), exponent < 127);
}

fn wg_to_i64_f32(x: f32) -> vec2u {
    return wg_signed_i64(wg_to_u64_f32(x), bitcast<u32>(x));
}
