// Elementary functions to a few units in the last place, over the whole range of float32.
// WGSL's own promise far less: its sine may be off by 2^-11, and only within ±π.
// The polynomials are minimax fits of relative error.

// (sin x, cos x).
fn wg_sincos(x: f32) -> vec2f {
    var reduced = wg_reduce_small(x);
    if wg_lt(8192.0, abs(x)) {
        reduced = wg_reduce_large(x);
    }
    return wg_sincos_reduced(reduced.x, bitcast<f32>(reduced.y));
}

// The same, for |x| ≤ 8192.
fn wg_sincos_small(x: f32) -> vec2f {
    let reduced = wg_reduce_small(x);
    return wg_sincos_reduced(reduced.x, bitcast<f32>(reduced.y));
}

// Of the angle quadrant × π/2 + r, where |r| ≤ π/4.
fn wg_sincos_reduced(quadrant: u32, r: f32) -> vec2f {
    let z = r * r;
    let s = fma(r * z, fma(z, fma(z, -0.00019508724, 0.008332113), -0.16666654), r);
    let c = fma(z, fma(z, fma(z, -0.0013585788, 0.041655324), -0.49999878), 1.0);
    let pair = select(vec2(s, c), vec2(c, s), (quadrant & 1) == 1);
    let signs = (vec2(quadrant, quadrant + 1) << vec2(30u)) & vec2(0x80000000u);
    return bitcast<vec2f>(bitcast<vec2u>(pair) ^ signs);
}

// (quadrant, bits of r), by Cody and Waite's method.
fn wg_reduce_small(x: f32) -> vec2u {
    // Adding 1.5 × 2^23 rounds x / (π/2) to an integer, and leaves that in the low bits.
    let shifted = wg_rounded(fma(x, 0.63661975, 12582912.0));
    let k = wg_fence(shifted - 12582912.0);
    // π/2 in three parts, the first two so short that their products are exact.
    let rough = wg_fence(fma(k, -0x1.fb8p-12, wg_fence(fma(k, -1.5703125, x))));
    let r = wg_fence(fma(k, 1.6292068e-7, rough));
    return bitcast<vec2u>(vec2(shifted, r));
}

// The same for a large angle, by Payne and Hanek's method. Only 64 bits of 2/π matter for any one
// exponent: earlier ones add whole turns, and later ones next to nothing.
fn wg_reduce_large(x: f32) -> vec2u {
    let bits = bitcast<u32>(abs(x));
    let start = (bits >> 23) - 120;
    var words = vec3u(0, 0xa2f9836e, 0x4e441529);
    words = select(words, vec3u(0xa2f9836e, 0x4e441529, 0xfc2757d1), start >= 32);
    words = select(words, vec3u(0x4e441529, 0xfc2757d1, 0xf534ddc0), start >= 64);
    words = select(words, vec3u(0xfc2757d1, 0xf534ddc0, 0xdb629599), start >= 96);
    words = select(words, vec3u(0xf534ddc0, 0xdb629599, 0x3c439041), start >= 128);
    let window = (words.xy << vec2(start & 31)) | ((words.yz >> vec2(1u)) >> vec2(~start & 31));
    // x / (π/2) modulo 4, with 62 bits after the point.
    let significand = (bits & 0x7fffff) | 0x800000;
    let high = significand * window.x + wg_mul_high(significand, window.y);
    let low = significand * window.y;
    let quadrant = (high + 0x20000000) >> 30;
    let fraction = f32(i32((high << 2) | (low >> 30))) + f32(low << 2) * 0x1p-32;
    let r = select(fraction * (1.5707963267948966 * 0x1p-32), wg_float(0x7fc00000u), wg_isinf(x));
    return select(vec2(quadrant, bitcast<u32>(r)), vec2(0 - quadrant, bitcast<u32>(-r)), x < 0.0);
}

// Drivers' own is several times slower, and Metal's gives NaN for large x (gpuweb 4458).
// WGSL cannot ask for the single instruction that CUDA has for an approximate tanh.
fn wg_tanh(x: f32) -> f32 {
    let z = x * x;  // Near zero the fast form cancels, and a polynomial takes over.
    return select(x * fma(z, fma(z, 0.1287641, -0.33324572), 1.0), wg_tanh_fast(x), z > 0.0625);
}

// SwiftShader's own turns a NaN into a number.
fn wg_exp(x: f32) -> f32 {
    return select(exp(x), x, wg_isnan(x));
}

// (e, ln m), where x = 2^e × m and m is within a factor of √2 of 1, for a normal x above zero.
fn wg_positive_log_parts(x: f32) -> vec2f {
    let e = (bitcast<i32>(x) - 0x3f3504f3) >> 23;
    let m = bitcast<f32>(bitcast<i32>(x) - e * 0x800000);
    let s = wg_fence(m - 1.0) / (m + 1.0);
    let z = s * s;  // ln m = 2 atanh s.
    let ln_m = s * fma(z, fma(z, fma(z, fma(z, 2.0 / 9, 2.0 / 7), 2.0 / 5), 2.0 / 3), 2.0);
    return vec2(f32(e), ln_m);
}

// The same, for any x.
fn wg_log_parts(x: f32) -> vec2f {
    var special = select(x, wg_float(0x7fc00000u), x < 0.0);
    special = select(special, wg_float(0xff800000u), wg_lt(abs(x), 0x1p-126));
    let ordinary = wg_word(x) - 0x800000 < 0x7f000000;
    return select(vec2(0.0, special), wg_positive_log_parts(x), ordinary);
}

fn wg_log_positive(x: f32) -> f32 {
    let parts = wg_positive_log_parts(x);
    return fma(parts.x, 0.6931472, wg_fence(parts.y));
}

fn wg_log(x: f32) -> f32 {
    let parts = wg_log_parts(x);
    return fma(parts.x, 0.6931472, parts.y);
}

fn wg_log2(x: f32) -> f32 {
    let parts = wg_log_parts(x);
    return fma(parts.y, 1.442695, parts.x);
}

// Snaps to a whole number within rounding error of one, so that log10(1000) is 3.
fn wg_log10(x: f32) -> f32 {
    let parts = wg_log_parts(x);
    let y = fma(parts.x, 0.30103, parts.y * 0.4342945);
    return select(y, round(y), abs(y - round(y)) < 1.5e-7 * abs(y));
}

// WGSL's own is undefined for x ≤ 0, and inexact even for 3 to the power of 2.
fn wg_pow(x: f32, y: f32) -> f32 {
    let whole = wg_eq(y, trunc(y));
    if whole & (abs(y) < 32.0) {
        let n = u32(abs(y));
        let x2 = x * x;
        let x4 = x2 * x2;
        let x8 = x4 * x4;
        let low = select(vec4(1.0), vec4(x, x2, x4, x8), (vec4(n) & vec4u(1, 2, 4, 8)) != vec4u());
        let product = low.x * low.y * low.z * low.w * select(1.0, x8 * x8, n >= 16);
        return select(product, wg_div(1.0, wg_fence(product)), y < 0.0);
    }
    let bits = y * wg_fence(wg_log2(abs(x)));
    let unit = wg_eq(x, 1.0) | (wg_eq(x, -1.0) & whole);
    let magnitude = select(select(exp2(bits), bits, wg_isnan(bits)), 1.0, unit);
    if whole {
        return select(magnitude, wg_copysign(magnitude, x), 0.5 * y > floor(0.5 * y));
    }
    return select(magnitude, wg_float(0x7fc00000u), (x < 0.0) & wg_isfinite(x));
}

fn wg_atan2(y: f32, x: f32) -> f32 {
    let small = min(abs(x), abs(y));
    let large = max(abs(x), abs(y));
    let t = select(wg_div(small, large), f32(large > 0.0), small == large);  // Mends 0/0 and ∞/∞.
    let z = t * t;
    var p = fma(z, fma(z, fma(z, 0.0029205931, -0.016367562), 0.043211315), -0.07552172);
    p = fma(z, fma(z, fma(z, fma(z, p, 0.106659874), -0.14211051), 0.19993773), -0.33333153);
    var angle = fma(t * z, p, t);
    angle = select(angle, 1.5707964 - angle, abs(y) > abs(x));
    angle = select(angle, 3.1415927 - angle, bitcast<i32>(x) < 0);
    return select(wg_copysign(angle, y), x + y, wg_isnan(x) | wg_isnan(y));
}
