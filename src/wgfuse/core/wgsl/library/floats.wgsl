// IEEE float behaviour that WGSL does not promise. Drivers may assume that nothing is NaN or
// infinite, so those are told by their bits.

// The first ten are plain here. For drivers with fast math, strict.wgsl replaces them.

fn wg_word(x: f32) -> u32 {
    return bitcast<u32>(x);
}

// Infinities and NaNs cannot be written as constants, but a function may return them.
fn wg_float(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

// Marks a number across which a driver must not regroup arithmetic.
fn wg_fence(x: f32) -> f32 {
    return x;
}

fn wg_lt(a: f32, b: f32) -> bool {
    return a < b;
}

fn wg_le(a: f32, b: f32) -> bool {
    return a <= b;
}

fn wg_eq(a: f32, b: f32) -> bool {
    return a == b;
}

fn wg_quotient(a: f32, b: f32) -> f32 {
    return a / b;
}

// a - b × c with no rounding, where that product is close to a.
fn wg_residual(a: f32, b: f32, c: f32) -> f32 {
    return fma(-b, c, a);
}

// A device that does not fuse gets strict kernels, unless it divides exactly to begin with.
fn wg_residual_is_exact(a: f32) -> bool {
    return wg_fma_is_fused();
}

fn wg_sqrt(x: f32) -> f32 {
    return sqrt(x);
}

// `x`, computed in full: no driver can fuse or reorder arithmetic across this. It adds the zero, as
// two exclusive ors would cancel.
fn wg_rounded(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) + wg_zero);
}

fn wg_isnan(x: f32) -> bool {
    return (wg_word(x) & 0x7fffffff) > 0x7f800000;
}

fn wg_isinf(x: f32) -> bool {
    return (wg_word(x) & 0x7fffffff) == 0x7f800000;
}

fn wg_isfinite(x: f32) -> bool {
    return (wg_word(x) & 0x7fffffff) < 0x7f800000;
}

fn wg_copysign(magnitude: f32, sign: f32) -> f32 {
    return bitcast<f32>((bitcast<u32>(magnitude) & 0x7fffffff) | (bitcast<u32>(sign) & 0x80000000));
}

// a / b, rounded as IEEE rounds it but for rare ties. A GPU multiplies by an approximate reciprocal,
// which on NVIDIA gets one exact quotient in five wrong: 41 / 41 need not be 1. One Newton step
// mends that.
fn wg_div_moderate(a: f32, b: f32) -> f32 {
    let quotient = wg_quotient(a, b);
    let refined = fma(wg_residual(a, quotient, b), 1.0 / b, quotient);
    let ordinary = (wg_word(quotient) << 1) - 2 < 0xfefffffe;  // Not zero, infinite or NaN.
    return select(quotient, refined, wg_residual_is_exact(a) & ordinary);
}

// Past 2^126 the reciprocal would flush to zero.
fn wg_div(a: f32, b: f32) -> f32 {
    let scale = select(1.0, 0.25, abs(b) > 0x1p126);
    return wg_div_moderate(wg_fence(a * scale), wg_rounded(b * scale));
}

// The square of 1 + 2^-12 needs one bit more than a float has.
fn wg_fma_is_fused() -> bool {
    let x = wg_rounded(0x1.001p0);
    return fma(x, x, -0x1.002p0) != 0.0;
}

// |a| modulo |b|, exactly. WGSL's `%` goes through a rounded quotient.
fn wg_remainder(a: f32, b: f32) -> f32 {
    let x = abs(a);
    let y = abs(b);
    if wg_lt(x, y + y) {  // The usual case: an angle that has just left its range.
        return wg_fence(select(x, x - y, x >= y));
    }
    if !wg_isfinite(x) || wg_isnan(y) || y == 0.0 {
        return wg_float(0x7fc00000u);
    }
    // Long division of the significands, 8 bits at a time.
    let exponent = bitcast<u32>(y) >> 23;
    let divisor = (bitcast<u32>(y) & 0x7fffff) | 0x800000;
    var rest = (bitcast<u32>(x) & 0x7fffff) | 0x800000;
    var gap = (bitcast<u32>(x) >> 23) - exponent;
    loop {
        let places = min(gap, 8u);
        rest = (rest << places) % divisor;
        gap -= places;
        if gap == 0 {
            break;
        }
    }
    return wg_fence(wg_rounded(f32(rest) * 0x1p-23) * bitcast<f32>(exponent << 23));
}

// Has the sign of the divisor, as `%` does.
fn wg_mod_f32(a: f32, b: f32) -> f32 {
    let rest = wg_remainder(a, b);
    let opposite = (a < 0.0) != (b < 0.0);
    return wg_copysign(select(rest, abs(b) - rest, opposite & (rest > 0.0)), b);
}

// The same, for -b < a < 2b.
fn wg_mod_near(a: f32, b: f32) -> f32 {
    return a + select(select(0.0, -b, a >= b), b, a < 0.0);
}

// The quotient that goes with `wg_mod_f32`.
fn wg_floordiv_f32(a: f32, b: f32) -> f32 {
    let rest = wg_remainder(a, b);
    let opposite = (a < 0.0) != (b < 0.0);
    let whole = round(wg_div(wg_rounded(a - wg_copysign(rest, a)), b));
    let sign = wg_copysign(1.0, a) * wg_copysign(1.0, b);
    return select(wg_copysign(whole - f32(opposite & (rest > 0.0)), sign), wg_quotient(a, b), b == 0.0);
}
