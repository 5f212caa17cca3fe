// One layer, within one workgroup. Each phase ends at a barrier.
//
// `weights` holds the layers one after another, LAYER_QUADS apart. NORMED, RAW, QUERIES, ATTENDED
// and GATED are offsets in `vectors`, and those that are never in use together overlap.

const QUADS = WIDTH / 4;
const FIRST_KEY = ATTENTION_QUADS;
const FIRST_VALUE = FIRST_KEY + KV_QUADS;

var<storage, read> rope: array<vec4f>;  // For each position and quad of a head.
var<workgroup> hidden: array<vec4f, QUADS>;
var<workgroup> squares: array<f32, QUADS>;
var<private> layer: u32;

fn run_layer(number: u32, position: u32) {
    layer = number;
    project(position);
    attend(position, WINDOWS[number]);
    add_to_stream(OUTPUT, ATTENDED, OUTPUT_BIASES, 2 * number + 1);
    gate();
    add_to_stream(DOWN, GATED, DOWN_BIASES, 2 * number + 2);
}

// RMSNorm, the projections to queries, keys and values, RoPE, and the write to the cache.
fn project(position: u32) {
    for (var first = 0u; first < QKV_BANDS; first += THREADS) {
        let band = first + thread;
        let bias = read_bias(QKV_BIASES, band);
        let rotation = rope[position * HEAD_QUADS + band % HEAD_QUADS];
        let product = multiply(QKV, layer * LAYER_QUADS, QKV_BANDS, first, NORMED);
        if band < QKV_BANDS {
            let projected = product * norm_factor() + bias;
            if HEAD_NORM {
                vectors[RAW + band] = projected;
            } else {
                rotate_and_cache(position, band, projected, rotation);
            }
        }
    }
    if HEAD_NORM {
        workgroupBarrier();
        for (var band = thread; band < QKV_BANDS; band += THREADS) {
            rotate_and_cache(
                position, band, head_normed(band), rope[position * HEAD_QUADS + band % HEAD_QUADS]
            );
        }
    }
    storageBarrier();
    workgroupBarrier();
}

// Qwen3's RMSNorm of each query and key.
fn head_normed(band: u32) -> vec4f {
    if band >= FIRST_VALUE {
        return vectors[RAW + band];
    }
    let quad = band % HEAD_QUADS;
    var sum = vec4f();
    for (var i = 0u; i < HEAD_QUADS; i++) {
        sum += vectors[RAW + band - quad + i] * vectors[RAW + band - quad + i];
    }
    let gain = read_vector(HEAD_GAINS + select(HEAD_QUADS, 0u, band < FIRST_KEY) + quad);
    return vectors[RAW + band] * inverse_rms(sum_of(sum), HEAD_SIZE) * gain;
}

fn rotate_and_cache(position: u32, band: u32, projected: vec4f, rotation: vec4f) {
    let value = select(projected, rotated(projected, rotation), band < FIRST_VALUE);
    check(within(value, LARGEST), NOT_FINITE);
    if band < FIRST_KEY {
        vectors[QUERIES + band] = value;
    } else if band < FIRST_VALUE {
        cache[key_index(position, band - FIRST_KEY)] = to_f16(value);
    } else {
        cache[value_index(position, band - FIRST_VALUE)] = to_f16(value);
    }
}

// RMSNorm, the gate and up projections, and SiLU(gate) * up.
fn gate() {
    for (var first = 0u; first < FFN_BANDS; first += THREADS) {
        let band = first + thread;
        let gate_sum = lane_sum_of(GATE, layer * LAYER_QUADS, FFN_BANDS, first, NORMED);
        let up_sum = lane_sum_of(UP, layer * LAYER_QUADS, FFN_BANDS, first, NORMED);
        let gates = add_up(GATE, FFN_BANDS, gate_sum);
        if lanes(GATE, FFN_BANDS) > 1 {
            workgroupBarrier();
        }
        let ups = add_up(UP, FFN_BANDS, up_sum);
        if band < FFN_BANDS {
            let factor = norm_factor();
            let opening = silu(gates * factor + read_bias(GATE_BIASES, band));
            vectors[GATED + band] = opening * (ups * factor + read_bias(UP_BIASES, band));
        }
    }
    workgroupBarrier();
}

// `norm` is the one that follows.
fn add_to_stream(matrix: Matrix, input: u32, biases: u32, norm: u32) {
    for (var first = 0u; first < QUADS; first += THREADS) {
        let quad = first + thread;
        let bias = read_bias(biases, quad);
        let gain = read_gain(norm, quad);
        let product = multiply(matrix, layer * LAYER_QUADS, QUADS, first, input);
        if quad < QUADS {
            write_stream(quad, hidden[quad] + product + bias, gain);
        }
    }
    workgroupBarrier();
}

// RMSNorm is in two halves, as in layered/residual_stream.wgsl.
fn write_stream(quad: u32, value: vec4f, gain: vec4f) {
    check(within(value, LARGEST), NOT_FINITE);
    hidden[quad] = value;
    vectors[NORMED + quad] = value * gain;
    squares[quad] = dot(value, value);
}

fn norm_factor() -> f32 {
    var sum = 0.0;
    for (var quad = 0u; quad < QUADS; quad++) {
        sum += squares[quad];
    }
    return inverse_rms(sum, WIDTH);
}

fn read_vector(address: u32) -> vec4f {
    return bitcast<vec4f>(weights[layer * LAYER_QUADS + address]);
}

fn read_bias(biases: u32, band: u32) -> vec4f {
    if !BIASED {
        return vec4f();
    }
    return read_vector(biases + band);
}

// The norms are numbered in the order that they come: two for each layer, and then the head's.
fn read_gain(norm: u32, quad: u32) -> vec4f {
    return bitcast<vec4f>(weights[GAINS + norm * QUADS + quad]);
}
