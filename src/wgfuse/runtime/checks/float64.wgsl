// The device's own float64, of which Vulkan promises no more than float32's accuracy. If these
// fail, kernels do float64 in integers.

fn from_words(low: u32, high: u32) -> f64 {
    return bitcast<f64>((u64(high) << 32) | u64(low));
}

fn given(x: f64) -> f64 {
    let bits = bitcast<u64>(x);
    return from_words(u32(bits) + zero, u32(bits >> 32));
}

// No optimiser can tell what this is about to find.
fn same(found: f64, right: f64) -> bool {
    return (bitcast<u64>(found) ^ u64(other_zero)) == bitcast<u64>(right);
}

fn check_float64_rounds_to_nearest() -> bool {
    let tenth = given(0.1lf);
    let rounded = same(tenth + given(0.2lf), 0.30000000000000004lf) & same(tenth * 10.0lf, 1.0lf);
    return rounded & same(floor(given(-4503599627370495.5lf)), -4503599627370496.0lf);
}

fn check_float64_divides_exactly() -> bool {
    var right = same(given(1e308lf) / given(1.5e308lf), 0.6666666666666666lf);
    for (var i = thread + 1; i <= 512 + zero; i += 64) {
        let n = f64(i * 40503);
        right &= same(given(n * 7.0lf) / given(n), 7.0lf) & same(sqrt(given(n * n)), n);
    }
    return right & same(sqrt(given(2.0lf)), 1.4142135623730951lf);
}

fn check_float64_has_subnormal_numbers() -> bool {
    let least = from_words(1 + zero, 0u);
    let sum = bitcast<u64>(least + from_words(2 + zero, 0u));
    return (u32(sum) == 3) & same(sqrt(least), 0x1p-537lf);
}

fn check_float64_products_are_not_multiplied_out() -> bool {
    let mask = given(1.0lf);
    return same(given(0.1lf) + -1e9lf * (1.0lf - mask), 0.1lf);
}

fn check_float64_has_infinity_and_nan() -> bool {
    let infinity = given(1e300lf) * given(2e300lf);
    let nan = given(infinity) * given(0.0lf);
    let seen = (u32(bitcast<u64>(nan) >> 32) & 0x7fffffff) > 0x7ff00000;
    let unordered = !(nan < given(1.0lf)) & !(given(2.0lf) <= nan);
    return seen & unordered & (given(1e308lf) < from_words(0u, 0x7ff00000u));
}
