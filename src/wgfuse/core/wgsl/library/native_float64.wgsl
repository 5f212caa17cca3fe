// Float64 on a device that has it, in place of soft_float64.wgsl. This needs int64.wgsl too.

alias wg_f64 = f64;

fn wg_bits(x: wg_f64) -> vec2u {
    return wg_halves(bitcast<u64>(x));
}

fn wg_double(bits: vec2u) -> wg_f64 {
    return bitcast<f64>(wg_joined(bits));
}

// `x`, computed in full: the driver can neither fuse nor reorder arithmetic across this. It adds
// the zero, as two exclusive ors would cancel.
fn wg_rounded_f64(x: wg_f64) -> wg_f64 {
    let bits = wg_bits(x);
    return wg_double(vec2(bits.x + wg_zero, bits.y));
}

fn wg_neg_f64(x: wg_f64) -> wg_f64 {
    return -x;
}

fn wg_abs_f64(x: wg_f64) -> wg_f64 {
    return abs(x);
}

fn wg_add_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    return a + b;
}

fn wg_sub_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    return a - b;
}

fn wg_mul_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    return a * b;
}

fn wg_div_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    return a / b;
}

fn wg_sqrt_f64(x: wg_f64) -> wg_f64 {
    return sqrt(x);
}

fn wg_lt_f64(a: wg_f64, b: wg_f64) -> bool {
    return a < b;
}

fn wg_le_f64(a: wg_f64, b: wg_f64) -> bool {
    return a <= b;
}

fn wg_eq_f64(a: wg_f64, b: wg_f64) -> bool {
    return a == b;
}

fn wg_min_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    return select(a, b, b < a);
}

fn wg_max_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    return select(a, b, a < b);
}

// On a processor without AVX-512, lavapipe's `trunc` and `round` leave a float64 above 2^24 as it
// is, lose the sign of a zero, and round ties towards zero. Its `floor` and `ceil` are right.
fn wg_trunc_f64(x: wg_f64) -> wg_f64 {
    return wg_copysign_f64(floor(abs(x)), x);
}

fn wg_floor_f64(x: wg_f64) -> wg_f64 {
    return floor(x);
}

fn wg_ceil_f64(x: wg_f64) -> wg_f64 {
    return ceil(x);
}

// From 2^52 on a float64 has no fraction, so a sum with that is rounded to a whole number.
fn wg_rint_f64(x: wg_f64) -> wg_f64 {
    let least = wg_double(vec2u(0, 0x43300000));
    let whole = wg_rounded_f64(abs(x) + least) - least;
    return select(x, wg_copysign_f64(whole, x), abs(x) < least);
}

fn wg_to_f64_u32(a: u32) -> wg_f64 {
    return f64(a);
}

fn wg_to_f64_i32(a: i32) -> wg_f64 {
    return f64(a);
}

fn wg_to_f64_u64(a: vec2u) -> wg_f64 {
    return f64(wg_joined(a));
}

fn wg_to_f64_i64(a: vec2u) -> wg_f64 {
    return f64(i64(wg_joined(a)));
}

// A driver's own conversions take a subnormal float32 for zero.
fn wg_to_f64_f32(x: f32) -> wg_f64 {
    if (bitcast<u32>(x) & 0x7f800000) == 0 {
        return wg_double(wg_widen(bitcast<u32>(x)));
    }
    return f64(x);
}

fn wg_to_f32_f64(x: wg_f64) -> f32 {
    if (wg_bits(x).y & 0x7fffffff) < 0x38100000 {
        return bitcast<f32>(wg_narrow(wg_bits(x)));
    }
    return f32(x);
}

fn wg_to_u32_f64(x: wg_f64) -> u32 {
    return u32(x);
}

fn wg_to_i32_f64(x: wg_f64) -> i32 {
    return i32(x);
}

fn wg_to_u64_f64(x: wg_f64) -> vec2u {
    return wg_halves(u64(x));
}

fn wg_to_i64_f64(x: wg_f64) -> vec2u {
    return wg_halves(u64(i64(x)));
}

// The rest is for operands between 2^-480 and 2^480, and for a device whose `fma` rounds once. Each
// first guess comes from float32, which is given the significand's leading 20 bits.

// A step of third order, and then one of Newton's, round 1 / b correctly. For that the guess must
// be too large if the significand is all ones, as its low word makes it.
fn wg_reciprocal_ordinary_f64(b: wg_f64) -> wg_f64 {
    let high = wg_bits(b).y;
    let fraction = high & 0xfffff;
    let short = bitcast<u32>(1.0 / bitcast<f32>(8 * fraction + 0x3f800000));
    let guess = wg_double(vec2(short, (short >> 3) + 0x77f00000 - (high - fraction)));
    let error = fma(-b, guess, 1.0lf);
    let near = fma(fma(error, error, error), guess, guess);
    return fma(fma(-b, near, 1.0lf), near, near);
}

// Given such a reciprocal, one correction rounds the quotient correctly (Brisebarre, Muller and
// Raina, 2004). `a` may also be zero, whose sign that would lose.
fn wg_div_ordinary_f64(a: wg_f64, b: wg_f64) -> wg_f64 {
    let reciprocal = wg_reciprocal_ordinary_f64(b);
    let rough = a * reciprocal;
    let bits = wg_bits(fma(fma(-b, rough, a), reciprocal, rough));
    return wg_double(vec2(bits.x, bits.y | (wg_bits(rough).y & 0x80000000)));
}

// A step of third order gives 1 / √x, and the root is then corrected by its residual. `x` may also
// be zero.
fn wg_sqrt_ordinary_f64(x: wg_f64) -> wg_f64 {
    let high = wg_bits(x).y;
    let short = bitcast<u32>(inverseSqrt(bitcast<f32>(8 * (high & 0x1fffff) + 0x3f000000)));
    let guess = wg_double(vec2(short, (short >> 3) + 0x57f00000 - ((high >> 1) & 0x3ff00000)));
    let error = fma(-x, guess * guess, 1.0lf);
    let inverse = fma(fma(error, 0.375lf, 0.5lf), guess * error, guess);
    let rough = x * inverse;
    return wg_rounded_f64(fma(fma(-rough, rough, x), 0.5lf * inverse, rough));
}
