// Python's float64 operations beyond IEEE's arithmetic, whether that is native or emulated.
// Drivers may assume that nothing is NaN or infinite, so those are told by their bits.

alias wg_f64x2 = array<wg_f64, 2>;

fn wg_isnan_f64(x: wg_f64) -> bool {
    return wg_summary(wg_bits(x)) > 0x7ff00000;
}

fn wg_isinf_f64(x: wg_f64) -> bool {
    return wg_summary(wg_bits(x)) == 0x7ff00000;
}

fn wg_isfinite_f64(x: wg_f64) -> bool {
    return (wg_bits(x).y & 0x7fffffff) < 0x7ff00000;
}

// `x`, with the top bit of `sign` as its sign.
fn wg_signed_f64(x: wg_f64, sign: u32) -> wg_f64 {
    return wg_double(wg_magnitude(wg_bits(x)) | vec2(0, sign & 0x80000000));
}

fn wg_copysign_f64(magnitude: wg_f64, sign: wg_f64) -> wg_f64 {
    return wg_signed_f64(magnitude, wg_bits(sign).y);
}

// The bits of |a| modulo |b|, by long division of the significands, for finite |a| ≥ |b| > 0.
// The exponents differ by at most 2,097, which takes 117 passes.
fn wg_long_remainder(a: vec2u, b: vec2u) -> vec2u {
    let x = wg_normalize(a, 62u);
    let y = wg_normalize(b, 62u);
    let reciprocal = wg_low_reciprocal(y.xy);
    var rest = x.xy;
    for (var gap = i32(x.z - y.z); gap > 0; gap -= 18) {
        rest = wg_divide_step(rest, y.xy, reciprocal, u32(min(gap, 18))).xy;
    }
    rest = select(rest, wg_sub_i64(rest, y.xy), wg_le_u64(y.xy, rest));
    let zeros = wg_leading_zeros(rest);
    return wg_round_any(wg_shift_left(rest, zeros), select(i32(y.z - zeros), 0, zeros == 64));
}

// |a| modulo |b|, exactly.
fn wg_remainder_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    let x = wg_magnitude(wg_bits(a));
    let y = wg_magnitude(wg_bits(b));
    let invalid = !wg_isfinite_f64(a) | wg_isnan_f64(b) | wg_is_zero_i64(y);
    // The usual case is |a| < 2|b|: an angle that has just left its range.
    var rest = select(wg_bits(wg_sub_f64(wg_double(x), wg_double(y))), x, wg_lt_u64(x, y));
    if wg_le_u64(y, rest) & !invalid {
        rest = wg_long_remainder(x, y);
    }
    return wg_double(select(rest, vec2u(0, 0x7ff80000), invalid));
}

// Whether a / b is negative and not whole, so that rounding it down differs from truncating it.
fn wg_rounds_away(a: wg_f64, b: wg_f64, rest: wg_f64) -> bool {
    return (i32(wg_bits(a).y ^ wg_bits(b).y) < 0) & (wg_summary(wg_bits(rest)) - 1 < 0x7ff00000);
}

// Has the sign of the divisor, as `%` does.
fn wg_mod_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    let rest = wg_remainder_f64(a, b);
    let complement = wg_sub_f64(wg_abs_f64(b), rest);
    return wg_copysign_f64(select(rest, complement, wg_rounds_away(a, b, rest)), b);
}

// The same, for -b < a < 2b.
fn wg_mod_near_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    let zero = wg_double(vec2u());
    let step = select(select(zero, wg_neg_f64(b), wg_le_f64(b, a)), b, wg_lt_f64(a, zero));
    return wg_abs_f64(wg_add_f64(a, step));
}

// The quotient that goes with `wg_mod_f64`. As in CPython, (a - rest) / b is rounded to the nearest
// whole number, and down at a tie. A zero divisor gives a / b, as in NumPy.
fn wg_floordiv_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    let rest = wg_remainder_f64(a, b);
    let multiple = wg_rounded_f64(wg_sub_f64(a, wg_copysign_f64(rest, a)));
    let truncated = wg_div_f64(select(multiple, a, wg_summary(wg_bits(b)) == 0), b);
    let step = wg_double(vec2(0, select(0u, 0x3ff00000u, wg_rounds_away(a, b, rest))));
    let quotient = wg_rounded_f64(wg_sub_f64(wg_rounded_f64(truncated), step));
    let below = wg_floor_f64(quotient);
    let up = wg_lt_f64(wg_double(vec2u(0, 0x3fe00000)), wg_sub_f64(quotient, below));
    return wg_signed_f64(select(below, wg_ceil_f64(quotient), up), wg_bits(a).y ^ wg_bits(b).y);
}
