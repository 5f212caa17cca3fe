// What every kernel relies on. These checks use the library's own fences, as kernels do. They run
// first with the fences off, and if they fail, with the fences on.

var<workgroup> posted: array<u32, 64>;
var<workgroup> total: atomic<u32>;

fn given(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) + zero);
}

fn given_again(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) + other_zero);
}

// In units in the last place. No optimiser can tell what it is about to find.
fn error_of(found: f32, right: f32) -> i32 {
    return abs(bitcast<i32>(given_again(found)) - bitcast<i32>(right));
}

fn check_sums_keep_their_order() -> bool {
    let big = given(1e9);
    let same = given_again(1e9);
    let small = given(0.75);
    let lost = wg_fence(wg_fence(big + small) - same) + given(1.5);
    let kept = wg_fence(big - same) - small;
    let inner = small + wg_fence(big + given(-1e9));
    return error_of(lost, 1.5) + error_of(kept, -0.75) + error_of(inner, 0.75) == 0;
}

// Mesa moves a constant to where it could meet another.
fn check_constants_stay_in_their_place() -> bool {
    let big = given(1e9);
    let plain = wg_fence(big - given_again(1e9)) - 1.0;
    let after_product = wg_fence(given(4.0) * big - given(4e9)) + 0.25;
    return error_of(plain, -1.0) + error_of(after_product, 0.25) == 0;
}

// Mesa's GLSL compiler turns a long sum into a balanced tree.
fn check_long_sums_keep_their_order() -> bool {
    let x = vec4(given(0.75), given(1e9), given(-1e9), given(1.5));
    let same = given_again(1e9);
    let chain = x.w + x.x + x.y + x.z + given_again(0.75) + same + given_again(-1e9) + given(3.0);
    let nested = x.x + (x.w + (given(3.0) + (same + given_again(-1e9))));
    return wg_strict | (error_of(chain, 3.0) + error_of(nested, 5.25) == 0);
}

fn check_compensated_sums_work() -> bool {
    var sum = 0.0;
    var excess = 0.0;
    for (var i = 0u; i < 200 + zero; i++) {
        let term = wg_fence(given(0.1) - wg_fence(excess));
        let next = wg_fence(sum) + term;
        excess = wg_fence(given(next) - wg_fence(sum)) - term;
        sum = next;
    }
    return error_of(sum, 20.0) == 0;
}

fn check_products_are_not_multiplied_out() -> bool {
    let mask = given(1.0);
    let penalty = wg_fence(-1e9 * wg_fence(1.0 - mask));
    let masked = wg_fence(given_again(2.0) * mask) + penalty;
    return error_of(masked, 2.0) + error_of(given(2.0) + penalty, 2.0) == 0;
}

fn check_products_keep_their_order() -> bool {
    let huge = given(0x1p100);
    let tiny = given(0x1p-100);
    let left = wg_fence(huge * tiny) * given(0x1p90);
    let right = given(0x1p80) * wg_fence(given(0x1p-90) * given_again(0x1p100));
    return error_of(left, 0x1p90) + error_of(right, 0x1p90) == 0;
}

fn check_infinity_is_a_number() -> bool {
    let overflow = given(1e30) * given_again(1e30);
    let seen = (wg_word(overflow) & 0x7fffffff) == 0x7f800000;
    return seen & wg_lt(given(3e38), wg_float(0x7f800000u))
        & wg_lt(wg_float(0xff800000u), given(0.0));
}

fn check_nan_is_seen() -> bool {
    let nan = wg_fence(given(1e30) * given_again(1e30)) * given(0.0);
    let seen = (wg_word(nan) & 0x7fffffff) > 0x7f800000;
    return seen & !wg_lt(wg_fence(nan), given(1.0)) & !wg_lt(given(2.0), wg_fence(nan));
}

// A strict kernel mends a quotient without the help of `fma`.
fn check_exact_quotients_can_be_had() -> bool {
    let near_one = given(0x1.001p0);
    let fused = fma(near_one, near_one, -0x1.002p0) != 0.0;
    var errors = 0;
    for (var n = thread + 1; n <= 256 + zero; n += 64) {
        let divisor = given(f32(n));
        let dividend = given_again(f32(3 * n));
        let quotient = dividend / divisor;
        let mended = fma(fma(-quotient, divisor, dividend), 1.0 / divisor, quotient);
        errors += error_of(select(quotient, mended, fused), 3.0);
    }
    let infinity = given(wg_float(0x7f800000u));
    let limits = vec3(wg_word(sqrt(infinity)), wg_word(1.0 / given(0.0)), wg_word(1.0 / infinity));
    return wg_strict | ((errors == 0) & all(limits == vec3u(0x7f800000, 0x7f800000, 0)));
}

// The emulation of float64 estimates its digits with these.
fn check_quotients_and_roots_are_close() -> bool {
    let n = f32(61 * thread + 3);
    let square = given(n * n);
    let errors = vec2(error_of(square / given(n), n), error_of(sqrt(square), n));
    return all(errors <= vec2(3, 4)) & (error_of(given(inverseSqrt(square)) * square, n) <= 4);
}

fn check_integers_are_exact() -> bool {
    let a = 0xdeadbeef + zero;
    let b = 0x12345 + other_zero;
    let found = vec4(a * b, a / b, a % b, bitcast<u32>(bitcast<i32>(a) >> (7 + zero)));
    let counts = vec3(countLeadingZeros(b), countLeadingZeros(zero), u32(f32(b) * given(0.5)));
    let right = vec4u(0x84de236b, 0xc3b6, 0x11ce1, 0xffbd5b7d);
    return all(found == right) & all(counts == vec3u(15, 32, 0x91a2));
}

fn check_threads_meet_at_barriers() -> bool {
    if thread == 0 {
        atomicStore(&total, 0u);
    }
    posted[thread] = 3 * thread + zero;
    workgroupBarrier();
    let opposite = posted[63 - thread];
    atomicAdd(&total, opposite);
    workgroupBarrier();
    return (opposite == 189 - 3 * thread) & (atomicLoad(&total) == 6048);
}
