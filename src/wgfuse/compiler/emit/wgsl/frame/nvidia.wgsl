// What NVIDIA's compiler needs in order to make good code. None of it changes a result.

// It orders instructions so as to spare registers for more threads, even if no more are coming,
// and each then waits for the last. It stops once workgroup memory limits the threads anyway.
var<workgroup> wg_claim: array<u32, 3750>;
fn wg_claim_registers() {
    if wg_zero != 0 {
        wg_claim[u32(wg_threads) % 3750] = wg_zero;
        wg_fault = i32(wg_claim[wg_zero % 3750]);
    }
}

// An instruction has room for one constant. The compiler makes a second one afresh for each
// use, a twentieth of the work of a small network, unless it is as dear to make as a quotient is.
var<private> wg_held: vec2f;  // 1.0 and 0.1287641.
fn wg_hold_constants() {
    wg_held = bitcast<vec2f>(vec2u(0x3f800000, 0x3e03dabc) / (wg_zero + 1));
}

// It always fuses, and would otherwise test that again at each division.
fn wg_fma_is_fused() -> bool {
    return true;
}

// As in elementary.wgsl.
fn wg_tanh(x: f32) -> f32 {
    let far = fma(-2.0, 1.0 / (wg_exp_of_twice(x) + 1.0), wg_held.x);
    let z = x * x;
    return select(x * fma(z, fma(z, wg_held.y, -0.33324572), 1.0), far, z > 0.0625);
}
