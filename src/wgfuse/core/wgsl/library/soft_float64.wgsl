// IEEE 754 binary64 in integer arithmetic, for a device with no float64 of its own. Every result
// is rounded to nearest, with ties to even. Drivers inline each call, so nothing here branches.
//
// A number is a pair of words, (low, high). The high word has the sign, 11 bits of exponent with a
// bias of 1023, and the first 20 bits of the fraction. A significand that has lost bits at its end
// has its last bit set. This "sticky" bit is all that rounding needs to know of them.

alias wg_f64 = vec2u;

fn wg_bits(x: wg_f64) -> vec2u {
    return x;
}

fn wg_double(bits: vec2u) -> wg_f64 {
    return bits;
}

// No driver fuses or reorders integer arithmetic in a way that changes it.
fn wg_rounded_f64(x: wg_f64) -> wg_f64 {
    return x;
}

// Taking numbers apart.

fn wg_magnitude(bits: vec2u) -> vec2u {
    return vec2(bits.x, bits.y & 0x7fffffff);
}

// One word that is 0 for a zero, 0x7ff00000 for an infinity, and more than that for a NaN.
fn wg_summary(bits: vec2u) -> u32 {
    return (bits.y & 0x7fffffff) | min(bits.x, 1u);
}

// (significand, exponent). A subnormal number has the exponent 1, and no leading one at bit 52.
fn wg_unpack(bits: vec2u) -> vec3u {
    let high = bits.y & 0x7fffffff;
    let exponent = max(high >> 20, 1u);
    return vec3(bits.x, high - ((exponent - 1) << 20), exponent);
}

// The same with the leading one at bit `lead`, so that the exponent may be negative. That of zero
// is so low that any product with it underflows, and any quotient by it overflows.
fn wg_normalize(bits: vec2u, lead: u32) -> vec3u {
    let parts = wg_unpack(bits);
    let zeros = wg_leading_zeros(parts.xy);
    let exponent = select(parts.z + 11 - zeros, 0xfffff000, zeros == 64);
    return vec3(wg_shift_left(parts.xy, zeros + lead - 63), exponent);
}

// Putting them together.

// For fewer than 64 places.
fn wg_shift_sticky(a: vec2u, places: u32) -> vec2u {
    let words = select(vec3(0, a), vec3(a, 0), places >= 32);
    let crossing = (words.yz << vec2(1u)) << vec2(~places & 31);
    let kept = words.yz >> vec2(places & 31);
    return vec2(kept.x | crossing.y | min(words.x | crossing.x, 1u), kept.y);
}

// Rounds away the last 10 bits of a significand that leads at bit 62, or lower if it is subnormal.
// Its leading one adds itself to `below`, the exponent less one, and so does a carry out of it.
fn wg_round(significand: vec2u, below: u32) -> vec2u {
    let increment = 0x1ff + ((significand.x >> 10) & 1);
    let kept = wg_shift_right(wg_add_i64(significand, vec2(increment, 0)), 10u);
    return vec2(kept.x, kept.y + (below << 20));
}

// The same for a significand that leads at bit 62 or 63, whatever the exponent of its bit 62.
fn wg_round_any(significand: vec2u, exponent: i32) -> vec2u {
    let below = max(exponent - 1 + i32(significand.y >> 31), 0);
    let places = min(u32(below + 1 - exponent), 63u);
    return wg_round(wg_shift_sticky(significand, places), min(u32(below), 0x7ffu));
}

// Attaches the top bit of `sign`, and turns a magnitude that is too large into infinity.
fn wg_finish(magnitude: vec2u, sign: u32, invalid: bool) -> vec2u {
    let high = select(min(magnitude.y, 0x7ff00000u), 0x7ff80000, invalid);
    return vec2(select(magnitude.x, 0, high >= 0x7ff00000), high | (sign & 0x80000000));
}

// Arithmetic.

fn wg_neg_f64(x: wg_f64) -> wg_f64 {
    return vec2(x.x, x.y ^ 0x80000000);
}

fn wg_abs_f64(x: wg_f64) -> wg_f64 {
    return wg_magnitude(x);
}

fn wg_add_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    let swap = wg_lt_u64(wg_magnitude(a), wg_magnitude(b));
    let larger = select(a, b, swap);
    let x = wg_unpack(larger);
    let y = wg_unpack(select(b, a, swap));
    let aligned = wg_shift_sticky(wg_shift_left(y.xy, 9u), min(x.z - y.z, 63u));
    let sum = wg_add_i64(wg_shift_left(x.xy, 9u), wg_signed_i64(aligned, a.y ^ b.y));
    // A sum that is subnormal is shifted only as far as its exponent allows.
    let zeros = wg_leading_zeros(sum);
    let places = min(zeros - 1, x.z);
    let cancelled = zeros == 64;
    let special = x.z == 0x7ff;
    let below = select(select(x.z - places, 0, cancelled), 0x7ff, special);
    let invalid = special & (cancelled | (wg_summary(larger) > 0x7ff00000));
    let sign = select(larger.y, a.y & b.y, cancelled);
    return wg_finish(wg_round(wg_shift_left(sum, places), below), sign, invalid);
}

fn wg_sub_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    return wg_add_f64(a, wg_neg_f64(b));
}

// Only the smaller factor is normalised. If the larger is subnormal too, the product is zero.
fn wg_mul_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    let summaries = vec2(wg_summary(a), wg_summary(b));
    let swap = summaries.x < summaries.y;
    let x = wg_unpack(select(a, b, swap));
    let y = wg_normalize(select(b, a, swap), 52u);
    let exponent = select(i32(x.z + y.z) - 1023, 0x800, x.z == 0x7ff);
    // Infinity is in order, unless the other factor is zero.
    let limit = 0x7fefffff + min(min(summaries.x, summaries.y), 1u);
    let invalid = max(summaries.x, summaries.y) > limit;
    return wg_finish(wg_round_any(wg_mul_sticky(x.xy, y.xy), exponent), a.y ^ b.y, invalid);
}

// The reciprocal of a high word, made too small by more than the errors that WGSL allows in it and
// in its use. So a digit of a quotient is never too large, nor too small by 2^-19 of itself.
fn wg_low_reciprocal(divisor: vec2u) -> f32 {
    return (1.0 - 0x1.cp-21) / f32(divisor.y);
}

// (remainder, digit) of a step of long division that brings down at most 18 places. The divisor
// leads at bit 62, and the remainder stays below twice that, so it is exact though products wrap.
fn wg_divide_step(rest: vec2u, divisor: vec2u, reciprocal: f32, places: u32) -> vec3u {
    let digit = u32(f32(rest.y) * (reciprocal * f32(1u << places)));
    let multiple = wg_mul_i64(vec2(digit, 0), divisor);
    return vec3(wg_sub_i64(wg_shift_left(rest, places), multiple), digit);
}

fn wg_div_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    let x = wg_normalize(a, 62u);
    let y = wg_normalize(b, 62u);
    let reciprocal = wg_low_reciprocal(y.xy);
    let first = wg_divide_step(x.xy, y.xy, reciprocal, 18u);
    let second = wg_divide_step(first.xy, y.xy, reciprocal, 18u);
    let third = wg_divide_step(second.xy, y.xy, reciprocal, 18u);
    let last = third.z + u32(wg_le_u64(y.xy, third.xy));
    let inexact = !(wg_is_zero_i64(third.xy) | wg_eq_i64(third.xy, y.xy));
    let low = (second.z << 27) + (last << 9) + u32(inexact);
    let high = (first.z << 13) + ((second.z + (last >> 18)) >> 5);
    let summaries = vec2(wg_summary(a), wg_summary(b));
    let exponents = select(vec2(x.z, y.z), vec2(0x1000u), summaries >= vec2(0x7ff00000u));
    // The invalid quotients are 0/0, ∞/∞, and those with a NaN.
    let most = max(summaries.x, summaries.y);
    let invalid = (most == 0) | (most > 0x7ff00000) | all(summaries == vec2(0x7ff00000u));
    let magnitude = wg_round_any(vec2(low, high), i32(exponents.x - exponents.y) + 1022);
    return wg_finish(magnitude, a.y ^ b.y, invalid);
}

// The root of m, in [1, 4), is found to 19, 36 and then 53 places. Each step adds (m - s²) / 2√m
// to the root s so far. As in division the estimates are low, and the remainders are exact.
fn wg_sqrt_f64(a: wg_f64) -> wg_f64 {
    let x = wg_normalize(a, 52u);
    let m = wg_shift_left(x.xy, ~x.z & 1);
    let top = f32(wg_shift_right(m, 22u).x);
    let reciprocal = inverseSqrt(top) * (1.0 - 0x1.cp-21);
    let first = u32(top * reciprocal * 0x1p4);
    let first_rest = wg_shift_right(m, 6u).x - ((first * first) << 8);
    let first_digit = u32(f32(first_rest) * reciprocal * 0x1p4);
    let second = wg_add_i64(wg_shift_left(vec2(first, 0), 17u), vec2(first_digit, 0));
    let second_rest = wg_sub_i64(wg_shift_left(m, 20u), wg_mul_i64(second, second));
    let second_digit = u32(f32(wg_shift_right(second_rest, 8u).x) * reciprocal * 0x1p3);
    let third = wg_add_i64(wg_shift_left(second, 17u), vec2(second_digit, 0));
    // No root is halfway between two floats, so the square of that point says how to round.
    let halfway = vec2(third.x | 1, third.y);
    let up = (wg_mul_i64(halfway, halfway).y - (m.x << 22)) >> 31;
    let root = wg_add_i64(wg_shift_right(third, 1u), vec2(up, ((x.z + 1021) >> 1) << 20));
    let summary = wg_summary(a);
    let invalid = (summary > 0x7ff00000) | ((i32(a.y) < 0) & (summary != 0));
    let result = select(root, a, summary - 1 >= 0x7fefffff);  // Zeros and ∞ are their own roots.
    return vec2(result.x, select(result.y, 0x7ff80000, invalid));
}

// Comparisons.

fn wg_neither_nan(a: vec2u, b: vec2u) -> bool {
    return max(wg_summary(a), wg_summary(b)) <= 0x7ff00000;
}

fn wg_both_zero(a: vec2u, b: vec2u) -> bool {
    return wg_is_zero_i64(wg_magnitude(a | b));
}

// a < b, if neither is NaN. Floats are in the order of their bits, unless both are negative.
fn wg_precedes(a: vec2u, b: vec2u) -> bool {
    let reverse = vec2(u32(i32(a.y & b.y) >> 31));
    return wg_lt_i64(a ^ reverse, b ^ reverse) & !wg_both_zero(a, b);
}

fn wg_lt_f64(a: wg_f64, b: wg_f64) -> bool {
    return wg_precedes(a, b) & wg_neither_nan(a, b);
}

fn wg_le_f64(a: wg_f64, b: wg_f64) -> bool {
    return !wg_precedes(b, a) & wg_neither_nan(a, b);
}

fn wg_eq_f64(a: wg_f64, b: wg_f64) -> bool {
    return (wg_eq_i64(a, b) & (wg_summary(a) <= 0x7ff00000)) | wg_both_zero(a, b);
}

// Of two that are equal this gives the first, as Python does.
fn wg_min_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    return select(a, b, wg_precedes(b, a));
}

fn wg_max_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    return select(a, b, wg_precedes(a, b));
}

// Rounding to whole numbers.

// The bits that are worth less than one, in a number that is at least one.
fn wg_fraction_mask(bits: vec2u) -> vec2u {
    return wg_shift_right(vec2u(0xffffffff, 0xfffff), min(((bits.y >> 20) & 0x7ff) - 1023, 52u));
}

// Adds to the fraction, and then drops it. A magnitude below one becomes one only if `to_one`.
fn wg_whole(bits: vec2u, increment: vec2u, to_one: bool) -> vec2u {
    let mask = wg_fraction_mask(bits);
    let small = vec2(0, (bits.y & 0x80000000) | select(0u, 0x3ff00000u, to_one));
    let large = wg_add_i64(bits, increment & mask) & ~mask;
    return select(large, small, (bits.y & 0x7fffffff) < 0x3ff00000);
}

fn wg_trunc_f64(x: wg_f64) -> wg_f64 {
    return wg_whole(x, vec2u(), false);
}

fn wg_floor_f64(x: wg_f64) -> wg_f64 {
    return wg_whole(x, vec2(u32(i32(x.y) >> 31)), (x.y | min(x.x, 1u)) > 0x80000000);
}

fn wg_ceil_f64(x: wg_f64) -> wg_f64 {
    return wg_neg_f64(wg_floor_f64(wg_neg_f64(x)));
}

// This adds just under a half to an even number, and a half to an odd one.
fn wg_rint_f64(x: wg_f64) -> wg_f64 {
    let mask = wg_fraction_mask(x);
    let odd = !wg_is_zero_i64(x & wg_add_i64(mask, vec2u(1, 0)));
    let increment = wg_add_i64(wg_shift_right(mask, 1u), vec2(u32(odd), 0));
    return wg_whole(x, increment, wg_summary(x) > 0x3fe00000);
}

// Conversions.

fn wg_to_f64_u32(a: u32) -> wg_f64 {
    let zeros = countLeadingZeros(a);
    let top = a << (zeros & 31);
    return vec2(top << 21, select((top >> 11) + ((1053 - zeros) << 20), 0, a == 0));
}

fn wg_to_f64_i32(a: i32) -> wg_f64 {
    return wg_to_f64_u32(select(u32(a), 0 - u32(a), a < 0)) | vec2(0, u32(a) & 0x80000000);
}

fn wg_to_f64_u64(a: vec2u) -> wg_f64 {
    let zeros = wg_leading_zeros(a);
    let significand = wg_shift_sticky(wg_shift_left(a, zeros), 1u);
    return wg_round(significand, select(1085 - zeros, 0, zeros == 64));
}

fn wg_to_f64_i64(a: vec2u) -> wg_f64 {
    return wg_to_f64_u64(wg_abs_i64(a)) | vec2(0, a.y & 0x80000000);
}

fn wg_widen(bits: u32) -> vec2u {
    let magnitude = bits & 0x7fffffff;
    let places = max(countLeadingZeros(magnitude), 8u) - 8;
    let normal = magnitude << places;
    let bias = select(select(896 - places, 0, magnitude == 0), 1792, magnitude >= 0x7f800000);
    return vec2(normal << 29, ((normal >> 3) + (bias << 20)) | (bits & 0x80000000));
}

fn wg_to_f64_f32(x: f32) -> wg_f64 {
    return wg_widen(wg_word(x));
}

// The first 32 bits of the significand of a normal number.
fn wg_leading_word(bits: vec2u) -> u32 {
    return 0x80000000 | (bits.y << 11) | (bits.x >> 21);
}

fn wg_narrow(bits: vec2u) -> u32 {
    let below = i32((bits.y >> 20) & 0x7ff) - 897;
    let places = u32(clamp(1 - below, 1, 31));
    let word = wg_leading_word(bits);
    let kept = (word >> places) | min((word << (32 - places)) | (bits.x << 11), 1u);
    let rounded = (kept + 0x3f + ((kept >> 7) & 1)) >> 7;
    let magnitude = min((u32(clamp(below, 0, 0xff)) << 23) + rounded, 0x7f800000u);
    return select(magnitude, 0x7fc00000, wg_summary(bits) > 0x7ff00000) | (bits.y & 0x80000000);
}

fn wg_to_f32_f64(x: wg_f64) -> f32 {
    return bitcast<f32>(wg_narrow(x));
}

// This ignores the sign.
fn wg_to_u32_f64(x: wg_f64) -> u32 {
    let exponent = (x.y >> 20) & 0x7ff;
    return select(wg_leading_word(x) >> ((1054 - exponent) & 31), 0, exponent < 1023);
}

fn wg_to_i32_f64(x: wg_f64) -> i32 {
    let whole = wg_to_u32_f64(x);
    return i32(select(whole, 0 - whole, i32(x.y) < 0));
}

// This ignores the sign.
fn wg_to_u64_f64(x: wg_f64) -> vec2u {
    let exponent = (x.y >> 20) & 0x7ff;
    let whole = wg_shift_right(vec2(x.x << 11, wg_leading_word(x)), 1086 - exponent);
    return select(whole, vec2u(), exponent < 1023);
}

fn wg_to_i64_f64(x: wg_f64) -> vec2u {
    return wg_signed_i64(wg_to_u64_f64(x), x.y);
}
