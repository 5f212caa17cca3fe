// Reads weights in the layout that layout.py writes.
//
// Four rows are a *band*. Their words are interleaved, so each load gives the same word of all
// four, and all that follows works on the four at once. A band holds, one after another:
//
//   codes         `bits` planes, each with a word for each group of 32 columns
//   scales        16 bits for each group, or 32 in Q4_1 and Q5_1
//   super-scales  in the K formats, a word for each 8 groups
//
// Where neighbouring threads take neighbouring groups, a band's words are neighbours too. Where
// they take neighbouring bands, the layout is transposed.
//
// Codes are unpacked by shifts. To go through a float's mantissa, or through pairs of f16, is
// hardly faster on an H200.

struct Matrix {
    format: u32,
    bits: u32,  // Of each code, and so the words of a group.
    groups: u32,
    start: u32,  // Where in `weights` band `first` lies.
    first: u32,
    stride: u32,  // From one band to the next.
    pitch: u32,  // From one word of a band to the next.
}

// A weight is `step * code + base`.
struct Scale {
    step: vec4f,
    base: vec4f,
}

var<storage, read> weights: array<vec4u>;

// Each code is converted where it lies in its word, which saves a shift.
const CODE_UNITS = vec4(1.0f, 0x1p-8f, 0x1p-16f, 0x1p-24f);

fn band_start(matrix: Matrix, band: u32) -> u32 {
    return matrix.start + (band - matrix.first) * matrix.stride;
}

fn word(matrix: Matrix, at: u32, plane: u32, index: u32) -> vec4u {
    return weights[at + (plane * matrix.groups + index) * matrix.pitch];
}

// The weights of the band at `at` for quad 0 to 7 of a group: a column of the result for each.
fn read_weights(matrix: Matrix, at: u32, group: u32, quad: u32, scale: Scale) -> mat4x4f {
    let raw = read_raw(matrix, at, group, quad);
    if matrix.bits >= 16 {
        return raw;
    }
    return mat4x4f(
        fma(raw[0], scale.step, scale.base),
        fma(raw[1], scale.step * CODE_UNITS.y, scale.base),
        fma(raw[2], scale.step * CODE_UNITS.z, scale.base),
        fma(raw[3], scale.step * CODE_UNITS.w, scale.base),
    );
}

// The same for floats. For other formats, it gives the codes, in CODE_UNITS.
fn read_raw(matrix: Matrix, at: u32, group: u32, quad: u32) -> mat4x4f {
    if matrix.format == F32 {
        return mat4x4f(
            bitcast<vec4f>(word(matrix, at, 4 * quad, group)),
            bitcast<vec4f>(word(matrix, at, 4 * quad + 1, group)),
            bitcast<vec4f>(word(matrix, at, 4 * quad + 2, group)),
            bitcast<vec4f>(word(matrix, at, 4 * quad + 3, group)),
        );
    }
    if matrix.bits == 16 {
        let left = widen(matrix.format, word(matrix, at, 2 * quad, group));
        let right = widen(matrix.format, word(matrix, at, 2 * quad + 1, group));
        return mat4x4f(left[0], left[1], right[0], right[1]);
    }
    let codes = read_codes(matrix, at, group, quad);
    return mat4x4f(
        vec4f(codes & vec4(0xffu)),
        vec4f(codes & vec4(0xff00u)),
        vec4f(codes & vec4(0xff0000u)),
        vec4f(codes & vec4(0xff000000u)),
    );
}

fn add_product(sum: vec4f, w: mat4x4f, x: vec4f) -> vec4f {
    return fma(w[3], x.wwww, fma(w[2], x.zzzz, fma(w[1], x.yyyy, fma(w[0], x.xxxx, sum))));
}

// One quad of one row.
fn read_row(matrix: Matrix, row: u32, quad: u32) -> vec4f {
    let at = band_start(matrix, row / 4);
    let scale = read_scale(matrix, at, quad / 8, quad % 8 / 4);
    return transpose(read_weights(matrix, at, quad / 8, quad % 8, scale))[row % 4];
}

// A quad's codes, as the bytes of a word. Below 8 bits, four planes hold the low nibbles of quads
// 0 to 3 and, above them, of 4 to 7. Each further plane holds one more bit of all the codes.
fn read_codes(matrix: Matrix, at: u32, group: u32, quad: u32) -> vec4u {
    if matrix.bits == 8 {
        return word(matrix, at, quad, group);
    }
    let nibbles = word(matrix, at, quad % 4, group) >> vec4(quad / 4 * 4);
    var codes = nibbles & vec4(0x0f0f0f0fu);
    if matrix.bits > 4 {
        let fifth = word(matrix, at, 4u, group) >> vec4(quad);
        codes |= (fifth & vec4(0x01010101u)) << vec4(4u);
    }
    if matrix.bits > 5 {
        let sixth = word(matrix, at, 5u, group) >> vec4(quad);
        codes |= (sixth & vec4(0x01010101u)) << vec4(5u);
    }
    return codes;
}

// The scale of a group's first or second half. Only in Q6_K do they differ.
fn read_scale(matrix: Matrix, at: u32, group: u32, half: u32) -> Scale {
    if matrix.bits >= 16 {
        return Scale();
    }
    if matrix.format == Q4_1 || matrix.format == Q5_1 {
        let pair = word(matrix, at, matrix.bits, group);
        return Scale(exact_f16(pair), exact_f16(pair >> vec4(16u)));
    }
    let own = word(matrix, at, matrix.bits, group / 2) >> vec4(group % 2 * 16);
    let super_scale = matrix.groups / 2 + group / 8;
    if matrix.format == Q4_K || matrix.format == Q5_K {
        let pair = word(matrix, at, matrix.bits, super_scale);
        return Scale(exact_f16(pair) * byte(own, 0u), -exact_f16(pair >> vec4(16u)) * byte(own, 1u));
    }
    var step = exact_f16(own);
    if matrix.format == Q6_K {
        step = exact_f16(word(matrix, at, matrix.bits, super_scale)) * (byte(own, half) - 128);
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
