// Reads weights in the layout that layout.py writes.
//
// Four rows are a *band*. Their words are interleaved, so each load gives the same word of all
// four, and all that follows works on the four at once. A band holds, one after another:
//
//   codes         `bits` planes, each with a word for each of the GROUPS groups of 32 columns
//   scales        16 bits for each group, or 32 in Q4_1 and Q5_1
//   super-scales  in the K formats, a word for each 8 groups

struct Matrix {
    format: u32,
    bits: u32,  // Of each code, and so the words of a group.
    start: u32,  // Where in `weights` band `first` lies.
    first: u32,
    stride: u32,  // From one band to the next.
}

// A weight is `step * code + base`.
struct Scale {
    step: vec4f,
    base: vec4f,
}

var<storage, read> weights: array<vec4u>;

fn band_start(matrix: Matrix, band: u32) -> u32 {
    return matrix.start + (band - matrix.first) * matrix.stride;
}

// The weights of the band at `at` for quad 0 to 7 of a group: a column of the result for each.
fn read_weights(matrix: Matrix, at: u32, group: u32, quad: u32, scale: Scale) -> mat4x4f {
    let plane = at + group;
    if matrix.format == F32 {
        let first = plane + 4 * quad * GROUPS;
        return mat4x4f(
            bitcast<vec4f>(weights[first]),
            bitcast<vec4f>(weights[first + GROUPS]),
            bitcast<vec4f>(weights[first + 2 * GROUPS]),
            bitcast<vec4f>(weights[first + 3 * GROUPS]),
        );
    }
    if matrix.bits == 16 {
        let left = widen(matrix.format, weights[plane + 2 * quad * GROUPS]);
        let right = widen(matrix.format, weights[plane + (2 * quad + 1) * GROUPS]);
        return mat4x4f(left[0], left[1], right[0], right[1]);
    }
    let codes = read_codes(matrix.bits, plane, quad);
    return mat4x4f(
        fma(byte(codes, 0u), scale.step, scale.base),
        fma(byte(codes, 1u), scale.step, scale.base),
        fma(byte(codes, 2u), scale.step, scale.base),
        fma(byte(codes, 3u), scale.step, scale.base),
    );
}

// A quad's codes, as the bytes of a word. Below 8 bits, four planes hold the low nibbles of quads
// 0 to 3 and, above them, of 4 to 7. Each further plane holds one more bit of all the codes.
fn read_codes(bits: u32, plane: u32, quad: u32) -> vec4u {
    if bits == 8 {
        return weights[plane + quad * GROUPS];
    }
    var codes = (weights[plane + quad % 4 * GROUPS] >> vec4(quad / 4 * 4)) & vec4(0x0f0f0f0fu);
    if bits > 4 {
        codes |= ((weights[plane + 4 * GROUPS] >> vec4(quad)) & vec4(0x01010101u)) << vec4(4u);
    }
    if bits > 5 {
        codes |= ((weights[plane + 5 * GROUPS] >> vec4(quad)) & vec4(0x01010101u)) << vec4(5u);
    }
    return codes;
}

// The scale of a group's first or second half. Only in Q6_K do they differ.
fn read_scale(matrix: Matrix, at: u32, group: u32, half: u32) -> Scale {
    if matrix.bits >= 16 {
        return Scale();
    }
    let scales = at + matrix.bits * GROUPS;
    if matrix.format == Q4_1 || matrix.format == Q5_1 {
        let pair = weights[scales + group];
        return Scale(exact_f16(pair), exact_f16(pair >> vec4(16u)));
    }
    let own = weights[scales + group / 2] >> vec4(group % 2 * 16);
    let super_scale = scales + GROUPS / 2 + group / 8;
    if matrix.format == Q4_K || matrix.format == Q5_K {
        let pair = weights[super_scale];
        return Scale(exact_f16(pair) * byte(own, 0u), -exact_f16(pair >> vec4(16u)) * byte(own, 1u));
    }
    var step = exact_f16(own);
    if matrix.format == Q6_K {
        step = exact_f16(weights[super_scale]) * (byte(own, half) - 128);
    }
    return Scale(step, -step * f32(1u << (matrix.bits - 1)));
}

fn byte(words: vec4u, index: u32) -> vec4f {
    return vec4f((words >> vec4(8 * index)) & vec4(0xffu));
}

// The low and the high halves of four words, as floats.
fn widen(format: u32, words: vec4u) -> mat2x4f {
    if format == BF16 {
        return mat2x4f(bitcast<vec4f>(words << vec4(16u)), bitcast<vec4f>(words & vec4(0xffff0000u)));
    }
    return transpose(mat4x2f(
        unpack2x16float(words.x),
        unpack2x16float(words.y),
        unpack2x16float(words.z),
        unpack2x16float(words.w),
    ));
}

// The low halves. Scales are often subnormal, and `unpack2x16float` may flush those to zero.
fn exact_f16(words: vec4u) -> vec4f {
    let size = words & vec4(0x7fffu);
    let unit = select(vec4f(0x1p-24), vec4f(-0x1p-24), (words & vec4(0x8000u)) != vec4(0u));
    return select(widen(F16, words)[0], vec4f(size) * unit, size < vec4(0x400u));
}
