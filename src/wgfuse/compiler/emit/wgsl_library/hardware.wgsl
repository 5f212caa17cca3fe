// Forms for a real GPU.

// An instruction has room for one constant. NVIDIA's compiler makes a second one afresh for each
// use, a twentieth of the work of a small network, unless it is as dear to make as a quotient is.
var<private> wg_held: vec2f;  // 1.0 and 0.1287641.
fn wg_hold_constants() {
    wg_held = bitcast<vec2f>(vec2u(0x3f800000, 0x3e03dabc) / (wg_zero + 1));
}

// As in elementary.wgsl.
fn wg_tanh(x: f32) -> f32 {
    let far = fma(-2.0, 1.0 / (exp2(x * 2.88539) + 1.0), wg_held.x);
    let z = x * x;
    return select(x * fma(z, fma(z, wg_held.y, -0.33324572), 1.0), far, z > 0.0625);
}
