// Products in float32. The schedule adds direct.wgsl or staged.wgsl, for `lane_sums_of`.

alias LaneSums = array<vec4f, TOKENS>;

// The products that this thread owns. All the threads of a workgroup must call it together.
fn multiply(matrix: Matrix, workgroup: u32) -> Products {
    let sums = lane_sums_of(matrix, workgroup);
    var products = Products();
    @unroll for (var token = 0u; token < TOKENS; token++) {
        products[token / LANES] += owned_sum(sums[token], token % LANES);
    }
    return products;
}

// For one token, the loads of both matrices should overlap. For many, registers are scarcer.
fn multiply_both(first: Matrix, second: Matrix, workgroup: u32) -> array<Products, 2> {
    if SIDES == 1 {
        return array(multiply(first, workgroup), multiply(second, workgroup));
    }
    return owned_sums(lane_sums_of(first, workgroup)[0], lane_sums_of(second, workgroup)[0]);
}
