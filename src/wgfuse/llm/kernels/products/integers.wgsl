// Products of one token with codes of up to 6 bits, four at a time, by `dot4I8Packed`.
//
// In float32, to unpack such a weight takes as long as to fetch it. Here a lane rounds its group of
// inputs to 16 bits, relative to the largest, and takes their two bytes in turn. That rounding is
// costly, so it serves two bands: one of each of two matrices, or two of one.

const_assert TOKENS == 1 && SIDES == 2;

// An input is `unit * (256 * high + low)`, with signed bytes.
struct Inputs {
    low: array<u32, 8>,
    high: array<u32, 8>,
    unit: f32,
    sums: vec2f,  // Of each half, before rounding, so a NaN still reaches the result.
}

const PEAK = 32000.0;  // What the largest input becomes.
// Added to a float, it leaves the nearest integer in the low bits, and 128 more. The low byte is
// then signed once its top bit is flipped.
const ROUNDER = 0x1.8p23f + 128;

fn multiply(matrix: Matrix, workgroup: u32) -> Products {
    var further = matrix;
    further.start += TEAMS * matrix.stride;
    return multiply_both(matrix, further, workgroup)[0];
}

fn multiply_both(first: Matrix, second: Matrix, workgroup: u32) -> array<Products, 2> {
    let band = first_band(workgroup) + team();
    var left = vec4f();
    var right = vec4f();
    for (var step = 0u; step < PASSES; step++) {
        let group = group_in(step);
        let inputs = rounded(group);
        left += select(group_products(first, band, group, inputs), vec4f(), is_padding(step));
        right += select(group_products(second, band, group, inputs), vec4f(), is_padding(step));
    }
    return owned_sums(left, right);
}

fn rounded(group: u32) -> Inputs {
    var quads = array<vec4f, 8>();
    var peaks = vec4f(1e-30);
    @unroll for (var quad = 0u; quad < 8; quad++) {
        quads[quad] = input[quad * GROUPS + group];
        peaks = max(peaks, abs(quads[quad]));
    }
    let peak = max(max(peaks.x, peaks.y), max(peaks.z, peaks.w));
    var inputs = Inputs();
    inputs.unit = peak * (1 / PEAK);
    inputs.sums.x = sum_of(quads[0] + quads[1] + quads[2] + quads[3]);
    inputs.sums.y = sum_of(quads[4] + quads[5] + quads[6] + quads[7]);
    @unroll for (var quad = 0u; quad < 8; quad++) {
        let whole = bitcast<vec4u>(fma(quads[quad], vec4(PEAK / peak), vec4(ROUNDER)));
        let pairs = (whole.xy & vec2(0xffffu)) | (whole.zw << vec2(16u));
        inputs.low[quad] = ((pairs.x & 0x00ff00ff) | ((pairs.y << 8) & 0xff00ff00)) ^ 0x80808080;
        inputs.high[quad] = ((pairs.x >> 8) & 0x00ff00ff) | (pairs.y & 0xff00ff00);
    }
    return inputs;
}

fn group_products(matrix: Matrix, band: u32, group: u32, inputs: Inputs) -> vec4f {
    let at = band_start(matrix, band);
    var low = array<vec4i, 2>();
    var high = array<vec4i, 2>();
    let last = u32(matrix.format == Q6_K);  // Its halves have scales of their own.
    @unroll for (var quad = 0u; quad < 8; quad++) {
        let codes = read_codes(matrix, at, group, quad);
        low[min(quad / 4, last)] += dots(codes, inputs.low[quad]);
        high[min(quad / 4, last)] += dots(codes, inputs.high[quad]);
    }
    let left = vec4f(256 * high[0] + low[0]) * inputs.unit;
    if last == 0 {
        return scaled(left, inputs.sums.x + inputs.sums.y, read_scale(matrix, at, group, 0u));
    }
    let right = vec4f(256 * high[1] + low[1]) * inputs.unit;
    return scaled(left, inputs.sums.x, read_scale(matrix, at, group, 0u))
        + scaled(right, inputs.sums.y, read_scale(matrix, at, group, 1u));
}

fn dots(codes: vec4u, bytes: u32) -> vec4i {
    return vec4(
        dot4I8Packed(codes.x, bytes),
        dot4I8Packed(codes.y, bytes),
        dot4I8Packed(codes.z, bytes),
        dot4I8Packed(codes.w, bytes),
    );
}
