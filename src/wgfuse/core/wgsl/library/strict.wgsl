// For drivers with fast math, in place of the plain functions of the same names.
//
// Such a driver regroups arithmetic as if floats were real numbers, and takes it for granted that
// none is NaN or infinite. It can do neither with a number that it knows nothing about. So each
// number's bits have a zero added to them, which comes from a buffer.

// A runner changes this line if the driver has shown that it does not need these kernels strict.
const wg_strict = true;

fn wg_unknown_zero() -> u32 {
    return select(0u, wg_zero, wg_strict);
}

fn wg_word(x: f32) -> u32 {
    return bitcast<u32>(x) + wg_unknown_zero();
}

fn wg_float(bits: u32) -> f32 {
    return bitcast<f32>(bits + wg_unknown_zero());
}

fn wg_fence(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) + wg_unknown_zero());
}

// Whether neither is NaN. A comparison with one may come out either way.
fn wg_comparable(a: f32, b: f32) -> bool {
    return !wg_strict | (max(wg_word(a) << 1, wg_word(b) << 1) <= 0xff000000);
}

fn wg_lt(a: f32, b: f32) -> bool {
    return wg_comparable(a, b) & (a < b);
}

fn wg_le(a: f32, b: f32) -> bool {
    return wg_comparable(a, b) & (a <= b);
}

fn wg_eq(a: f32, b: f32) -> bool {
    return wg_comparable(a, b) & (a == b);
}

// The driver may refine its reciprocal in a way that gives NaN wherever an infinity comes in.
fn wg_quotient(a: f32, b: f32) -> f32 {
    if !wg_strict {
        return a / b;
    }
    let quotient = wg_fence(a / b);
    let bits = wg_word(b);
    let extreme = ((bits & 0x7f800000) == 0) | ((bits << 1) == 0xff000000);
    let reciprocal = select(1.0 / b, wg_float((bits & 0xff800000) ^ 0x7f800000), extreme);
    return wg_fence(select(quotient, a * wg_fence(reciprocal), wg_isnan(quotient)));
}

// For the same reason, this is kept finite. It is the divisor in a hyperbolic tangent.
fn wg_exp_of_twice(x: f32) -> f32 {
    return exp2(select(x, 16.0, wg_strict & wg_lt(16.0, x)) * 2.88539);
}

// By Dekker's method. Each half has 12 bits, so its products are exact whether or not they are fused.
fn wg_residual(a: f32, b: f32, c: f32) -> f32 {
    if !wg_strict {
        return fma(-b, c, a);
    }
    let b_high = bitcast<f32>(wg_word(b) & 0xfffff000);
    let c_high = bitcast<f32>(wg_word(c) & 0xfffff000);
    let b_low = wg_fence(b - b_high);
    let c_low = wg_fence(c - c_high);
    let most = wg_fence(wg_fence(a - b_high * c_high) - b_high * c_low);
    return wg_fence(wg_fence(most - b_low * c_high) - b_low * c_low);
}

// Outside this range, one of those products could flush to zero or overflow.
fn wg_residual_is_exact(a: f32) -> bool {
    return select(wg_fma_is_fused(), (wg_word(a) << 1) - 0x30000000 < 0xcefffff0, wg_strict);
}

// The driver's own may be x / √x, which is inexact for squares, and NaN for infinity.
fn wg_sqrt(x: f32) -> f32 {
    if !wg_strict {
        return sqrt(x);
    }
    let root = wg_fence(sqrt(x));
    let refined = fma(wg_residual(x, root, root), 0.5 / root, root);
    return select(select(root, refined, wg_residual_is_exact(x)), x, wg_word(x) == 0x7f800000);
}
