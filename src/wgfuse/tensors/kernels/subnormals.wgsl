// Gradual underflow. A GPU may flush any operand or result below 2^-126 to zero, where PyTorch keeps
// it, and `log(softmax(x))` or `p / p.sum()` then differs by far more than that. So such numbers are
// told by their bits, and their arithmetic is done 2^32 times higher up, where they are normal.

// The bits of |x|, which are in the order of the magnitudes. The driver must not see whose they are,
// or it could test the float in their place.
fn wg_abs_bits(x: f32) -> u32 {
    return (bitcast<u32>(x) + wg_zero) & 0x7fffffff;
}

// Whether |x| < 2^exponent.
fn wg_under(x: f32, exponent: i32) -> bool {
    return wg_abs_bits(x) < (u32(exponent + 127) << 23);
}

// x × 2^32, exactly, for a small x.
fn wg_scaled_up(x: f32) -> f32 {
    let subnormal = wg_copysign(f32(i32(wg_abs_bits(x))) * 0x1p-117, x);
    return select(bitcast<f32>(bitcast<u32>(x) + 0x10000000), subnormal, wg_under(x, -126));
}

// x × 2^-32, to the nearest subnormal number if need be.
fn wg_scaled_down(x: f32) -> f32 {
    let hidden = wg_rounded(x);
    let subnormal = wg_copysign(bitcast<f32>(i32(round(abs(hidden) * 0x1p117))), x);
    return select(hidden * 0x1p-32, subnormal, wg_under(x, -94));
}

// x itself if it is normal, and otherwise scaled up.
fn wg_normalised(x: f32) -> f32 {
    return select(x, wg_scaled_up(x), wg_under(x, -126));
}

// An integer that compares as x does, unless x is NaN.
fn wg_rank(x: f32) -> i32 {
    return select(i32(wg_abs_bits(x)), -i32(wg_abs_bits(x)), bitcast<i32>(x) < 0);
}

fn wg_gradual_maximum(a: f32, b: f32) -> f32 {
    return select(a, b, wg_isnan(b) | (!wg_isnan(a) & (wg_rank(a) < wg_rank(b))));
}

fn wg_gradual_minimum(a: f32, b: f32) -> f32 {
    return select(a, b, wg_isnan(b) | (!wg_isnan(a) & (wg_rank(b) < wg_rank(a))));
}

fn wg_gradual_fmax(a: f32, b: f32) -> f32 {
    return select(a, b, wg_isnan(a) | (!wg_isnan(b) & (wg_rank(a) < wg_rank(b))));
}

fn wg_gradual_fmin(a: f32, b: f32) -> f32 {
    return select(a, b, wg_isnan(a) | (!wg_isnan(b) & (wg_rank(b) < wg_rank(a))));
}

// Beside a number of 2^-100 or more, a subnormal one is lost in the rounding anyway.
fn wg_gradual_add(a: f32, b: f32) -> f32 {
    if wg_under(a, -100) & wg_under(b, -100) {
        return wg_scaled_down(wg_scaled_up(a) + wg_scaled_up(b));
    }
    return wg_rounded(a + b);
}

fn wg_gradual_sub(a: f32, b: f32) -> f32 {
    return wg_gradual_add(a, bitcast<f32>(bitcast<u32>(b) ^ 0x80000000u));
}

fn wg_gradual_mul(a: f32, b: f32) -> f32 {
    let first = wg_under(a, -63);
    if first | wg_under(b, -63) {
        return wg_scaled_down(wg_rounded(wg_scaled_up(select(b, a, first))) * select(a, b, first));
    }
    return wg_rounded(a * b);
}

// Whether to scale up both of two numbers, of which one is small, and neither too large for that.
fn wg_both_scale(a: f32, b: f32) -> bool {
    return (wg_under(a, -90) | wg_under(b, -90)) & wg_under(a, 90) & wg_under(b, 90);
}

fn wg_gradual_divide(a: f32, b: f32) -> f32 {
    let vanishes = wg_abs_bits(a) + (100u << 23) < wg_abs_bits(b);
    let small = wg_under(b, -90) & wg_under(a, 90);
    let lowered = !small & (vanishes | wg_under(a, -90)) & wg_under(a, 90);
    let top = select(a, wg_scaled_up(a), small | lowered);
    let quotient = wg_do_divide(top, select(b, wg_scaled_up(b), small));
    return select(quotient, wg_scaled_down(quotient), lowered);
}

fn wg_gradual_hypot(a: f32, b: f32) -> f32 {
    let small = wg_under(a, -90) & wg_under(b, -90);
    let length = wg_do_hypot(select(a, wg_scaled_up(a), small), select(b, wg_scaled_up(b), small));
    return select(length, wg_scaled_down(length), small);
}

fn wg_gradual_atan2(a: f32, b: f32) -> f32 {
    let both = wg_both_scale(a, b);
    let angle = wg_do_atan2(select(a, wg_scaled_up(a), both), select(b, wg_scaled_up(b), both));
    return select(angle, wg_gradual_divide(a, b), wg_under(angle, -100) & (wg_rank(b) > 0));
}

fn wg_gradual_floor_divide(a: f32, b: f32) -> f32 {
    let both = wg_both_scale(a, b);
    let top = select(wg_normalised(a), wg_scaled_up(a), both);
    return wg_do_floor_divide(top, select(wg_normalised(b), wg_scaled_up(b), both));
}

fn wg_gradual_fmod(a: f32, b: f32) -> f32 {
    // A large dividend is first brought down by a multiple of the divisor.
    let small = wg_under(b, -90);
    let divisor = select(b, wg_scaled_up(b), small);
    var rest = wg_do_fmod(a, divisor);
    rest = select(rest, a, (wg_abs_bits(a) < wg_abs_bits(divisor)) & !wg_isnan(b));
    if small & !wg_isnan(rest) {
        rest = wg_scaled_down(wg_do_fmod(wg_scaled_up(rest), divisor));
    }
    return rest;
}

fn wg_gradual_remainder(a: f32, b: f32) -> f32 {
    let rest = wg_gradual_fmod(a, b);
    let opposite = (wg_abs_bits(rest) != 0) & ((bitcast<i32>(rest) ^ bitcast<i32>(b)) < 0);
    return select(rest, wg_gradual_add(rest, b), opposite);
}

fn wg_gradual_floor(x: f32) -> f32 {
    return wg_do_floor(wg_normalised(x));
}

fn wg_gradual_ceil(x: f32) -> f32 {
    return wg_do_ceil(wg_normalised(x));
}

fn wg_gradual_sqrt(x: f32) -> f32 {
    return wg_rounded(wg_do_sqrt(wg_normalised(x)) * select(1.0, 0x1p-16, wg_under(x, -126)));
}

fn wg_gradual_rsqrt(x: f32) -> f32 {
    return wg_rounded(wg_do_rsqrt(wg_normalised(x)) * select(1.0, 0x1p16, wg_under(x, -126)));
}

fn wg_gradual_log(x: f32) -> f32 {
    return wg_rounded(wg_do_log(wg_normalised(x))) - select(0.0, 22.18070978, wg_under(x, -126));
}

fn wg_gradual_log2(x: f32) -> f32 {
    return wg_rounded(wg_do_log2(wg_normalised(x))) - select(0.0, 32.0, wg_under(x, -126));
}

fn wg_gradual_log10(x: f32) -> f32 {
    return wg_rounded(wg_do_log10(wg_normalised(x))) - select(0.0, 9.632959861, wg_under(x, -126));
}

// Near zero it is -log |x|.
fn wg_gradual_lgamma(x: f32) -> f32 {
    return wg_rounded(wg_do_lgamma(wg_normalised(x))) + select(0.0, 22.18070978, wg_under(x, -126));
}

// The square of a number that is about 2^-63 or less.
fn wg_small_square(x: f32) -> f32 {
    return wg_scaled_down(wg_rounded(x * 0x1p32) * x);
}

fn wg_gradual_exp(x: f32) -> f32 {
    let small = x < -87.3;
    let power = wg_do_exp(select(x, 0.5 * x, small));
    return select(power, wg_small_square(power), small);
}

fn wg_gradual_exp2(x: f32) -> f32 {
    let small = x < -125.9;
    let power = wg_do_exp2(select(x, x + 32, small));
    return select(power, wg_scaled_down(power), small);
}

// As in PyTorch, it is zero once e^-x overflows.
fn wg_gradual_sigmoid(x: f32) -> f32 {
    let denominator = wg_rounded(1 + wg_do_exp(-x));
    let small = !wg_under(denominator, 100);
    let quotient = wg_do_divide(select(1.0, 0x1p32, small), denominator);
    return select(quotient, wg_scaled_down(quotient), small);
}

// Where the base or the result is subnormal, the result is the square of its root.
fn wg_gradual_power(x: f32, y: f32) -> f32 {
    let subnormal = wg_under(x, -126) & (wg_abs_bits(x) != 0);
    let base = select(x, wg_copysign(wg_gradual_sqrt(wg_copysign(x, 1.0)), x), subnormal);
    let exponent = wg_normalised(y);
    let power = wg_do_power(base, exponent);
    if !wg_isnan(power) & (subnormal | wg_under(power, -126)) {
        let root = select(wg_do_power(abs(base), 0.5 * exponent), abs(power), subnormal);
        return wg_copysign(wg_gradual_mul(root, root), power);
    }
    return power;
}

fn wg_gradual_erf(x: f32) -> f32 {
    return select(wg_do_erf(x), wg_gradual_mul(x, 1.128379167), wg_under(x, -100));
}

// The first terms of the asymptotic series are enough where the result is subnormal.
fn wg_gradual_erfc(x: f32) -> f32 {
    let t = 0.5 / (x * x);
    let series = 0.5641895835 / x * (1 - t * (1 - 3 * t * (1 - 5 * t)));
    let tail = wg_small_square(wg_do_exp(-0.5 * x * x) * sqrt(series));
    return select(wg_do_erfc(x), tail, (x > 9.19) & wg_under(x, 4));
}
