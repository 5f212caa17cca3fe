// The primitives beneath `Random`. They match core/philox.py bit for bit.

// Philox4x32-10, written out: a loop would count against lavapipe's limit on passes.
fn wg_philox(counter: vec4u, key: vec2u) -> vec4u {
    const STEP = vec2u(0x9e3779b9, 0xbb67ae85);
    var state = wg_philox_pair(counter, key, STEP, 0u);
    state = wg_philox_pair(state, key, STEP, 2u);
    state = wg_philox_pair(state, key, STEP, 4u);
    state = wg_philox_pair(state, key, STEP, 6u);
    return wg_philox_pair(state, key, STEP, 8u);
}

fn wg_philox_pair(state: vec4u, key: vec2u, step: vec2u, first: u32) -> vec4u {
    return wg_philox_round(wg_philox_round(state, key + first * step), key + (first + 1) * step);
}

fn wg_philox_round(state: vec4u, key: vec2u) -> vec4u {
    return vec4(
        wg_mul_high(0xcd9e8d57u, state.z) ^ state.y ^ key.x,
        0xcd9e8d57u * state.z,
        wg_mul_high(0xd2511f53u, state.x) ^ state.w ^ key.y,
        0xd2511f53u * state.x,
    );
}

// Scales the 64-bit fraction high:low to [0, count).
fn wg_below(high: u32, low: u32, count: u32) -> u32 {
    let middle = high * count;
    return wg_mul_high(high, count) + u32(middle + wg_mul_high(low, count) < middle);
}
