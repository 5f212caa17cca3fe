// For `fuse(fast_math=True)`: the hardware's own instructions, whose errors are absolute.

// (sin x, cos x), within about a turn of zero.
fn wg_sincos_native(x: f32) -> vec2f {
    return vec2(sin(x), cos(x));
}

// Taking whole turns away adds an error about as large as the last place of x.
fn wg_sincos_fast(x: f32) -> vec2f {
    let turns = x * 0.15915494;
    return wg_sincos_native(wg_rounded(turns - round(turns)) * 6.2831855);
}

fn wg_tanh_fast(x: f32) -> f32 {
    return 1.0 - 2.0 / (wg_exp_of_twice(x) + 1.0);
}

fn wg_exp_of_twice(x: f32) -> f32 {
    return exp2(x * 2.88539);
}
