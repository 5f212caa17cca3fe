// The small formulas of a decoder, on four numbers at a time.

fn inverse_rms(squares: f32, count: u32) -> f32 {
    return inverseSqrt(squares / f32(count) + EPSILON);
}

// RoPE. The rows of each head were ordered at load, so that a quad holds two of the pairs that
// rotate together. `rotation` is their angles' cos, sin, cos, sin.
fn rotated(quad: vec4f, rotation: vec4f) -> vec4f {
    return quad * rotation.xxzz + vec4(-quad.y, quad.x, -quad.w, quad.z) * rotation.yyww;
}

// The bound keeps the divisor finite.
fn silu(x: vec4f) -> vec4f {
    return x / (1 + exp(min(-x, vec4(80.0))));
}

fn to_f16(quad: vec4f) -> vec2u {
    check(within(quad, LARGEST_F16) || !within(quad, LARGEST), BEYOND_F16);
    return vec2(pack2x16float(quad.xy), pack2x16float(quad.zw));
}

fn from_f16(words: vec2u) -> vec4f {
    return vec4(unpack2x16float(words.x), unpack2x16float(words.y));
}

// The logits of a band, as sampling takes them. `uses` is, for each token, twice the times that it
// was generated, plus one if the prompt has it. The repetition penalty is transformers', and the
// other two are OpenAI's.
fn penalised(raw: vec4f, band: u32, uses: vec4u, sampling: Sampling) -> vec4f {
    check(within(raw, LARGEST), NOT_FINITE);
    let penalty = sampling.repetition_penalty;
    let repeated = select(raw / penalty, raw * penalty, raw < vec4f());
    let times = vec4f(uses / 2);
    let cost = sampling.frequency_penalty * times + sampling.presence_penalty * sign(times);
    let padding = 4 * band + vec4(0u, 1u, 2u, 3u) >= vec4(VOCABULARY);
    return select(select(raw, repeated, uses != vec4u()) - cost, vec4(LOWEST), padding);
}
