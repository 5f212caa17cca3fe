// A lane's partial sums of its team's products, with the inputs read where they lie.
//
// With few tokens, unpacking is most of the work. So codes are multiplied as they are, and scaled
// afterwards.

fn lane_sums_of(matrix: Matrix, workgroup: u32) -> LaneSums {
    var sums = LaneSums();
    let at = band_start(matrix, first_band(workgroup) + team());
    for (var step = 0u; step < PASSES; step++) {
        let group = group_in(step);
        let left = half_products(matrix, at, group, 0u, first_token(workgroup));
        let right = half_products(matrix, at, group, 1u, first_token(workgroup));
        @unroll for (var i = 0u; i < TOKENS; i++) {
            sums[i] += select(left[i] + right[i], vec4f(), is_padding(step));
        }
    }
    return sums;
}

fn half_products(matrix: Matrix, at: u32, group: u32, half: u32, tile: u32) -> LaneSums {
    var products = LaneSums();
    var inputs = LaneSums();
    let scale = read_scale(matrix, at, group, half);
    @unroll_unless(ROLLED) for (var quad = 0u; quad < 4; quad++) {
        let raw = read_raw(matrix, at, group, 4 * half + quad);
        @unroll for (var i = 0u; i < TOKENS; i++) {
            let x = input[(tile + i) * INPUT_QUADS + (4 * half + quad) * GROUPS + group];
            products[i] = add_product(products[i], raw, select(x * CODE_UNITS, x, matrix.bits >= 16));
            inputs[i] += x;
        }
    }
    if matrix.bits < 16 {
        @unroll for (var i = 0u; i < TOKENS; i++) {
            products[i] = scaled(products[i], sum_of(inputs[i]), scale);
        }
    }
    return products;
}
